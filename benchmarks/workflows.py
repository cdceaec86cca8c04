"""What each option and command costs, beside the plain fit of the study that `init` drafts."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.drafted import Command, simulated
from benchmarks.setting import ROOT, Setting, header, row, timed
from federated import MultisiteSVCCV, compare_study, load_study, predict_study, recommended, write_report

SMALL, LARGE = (40, 4, 200), (140, 10, 800)  # regions, sites and subjects
OPTIONS = {"nested": "validation", "leave_site_out": "validation", "combat": "features"}
COMPARED = "shared-elastic_net", "multitask-elastic_net"


class Work(NamedTuple):
    name: str
    words: list[str]  # of the command
    call: Callable[[], Any]  # the same in Python


def _works(folder: Path) -> Iterator[Work]:
    """The plain fit comes first. In Python it and its options are searches of arrays, with no report."""
    study, drafted = load_study(path := folder / "study.toml"), path.read_text()

    def search(**options: bool) -> Any:
        model = MultisiteSVCCV(**recommended.MODEL, **recommended.FEATURES, **options)
        return model.fit(study.features, study.outcome, study.sites).results_

    local = ["--engine=local", "--out=results"]
    yield Work("fit", ["fit", "study.toml", *local], search)
    yield Work("report", ["report", "results"], partial(write_report, folder / "results"))
    predict = partial(predict_study, folder / "results", path)
    yield Work("predict", ["predict", "results", "study.toml"], predict)
    for option, table in OPTIONS.items():
        text = drafted if f"[{table}]" in drafted else f"{drafted}\n[{table}]"
        (folder / f"{option}.toml").write_text(text.replace(f"[{table}]", f"[{table}]\n{option} = true"))
        yield Work(option, ["fit", f"{option}.toml", *local], partial(search, **{option: True}))
    compare = partial(compare_study, path, folder / "compared", models=COMPARED, engine="local")
    yield Work("compare", ["compare", "study.toml", *local, "--models", ",".join(COMPARED)], compare)


def _fits(results: Any) -> int:
    """How many certified fits are behind some results."""
    if not isinstance(results, dict):
        return 0
    if "models" in results:
        return sum(_fits(entry["results"]) for entry in results["models"])
    return results["search"]["fits"] + 1 + bool(results["leave_site_out"]) * len(results["sites"])


def _measure(regions: int, sites: int, subjects: int) -> Iterator[tuple[str, int, float, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        command = Command(ROOT, Path(scratch))
        command.draft(simulated(command.folder, regions, sites, subjects))
        for work in _works(command.folder):
            by_command, _ = command(*work.words)
            in_python, results = timed(work.call)
            yield work.name, _fits(results), by_command, in_python


def workflows(setting: Setting) -> None:
    """The report, `predict`, `nested`, `leave_site_out`, ComBat and `compare`; about three minutes"""
    list(_measure(*SMALL))  # which compiles the kernels and imports all that is needed
    for size in (SMALL, LARGE)[: 1 + setting.full]:
        columns = "fits", "against the plain fit's", "command", "ratio", "Python", "ratio"
        header("{} regions, {} sites, {} subjects".format(*size), "work", *columns)
        plain = None
        for name, fits, *seconds in _measure(*size):
            plain = plain or (fits, *seconds)
            times = (f"{own:.2f} s | {own / base:.2f}×" for own, base in zip(seconds, plain[1:], strict=True))
            row(name, fits or "", f"{fits / plain[0]:.1f}×" * bool(fits), *times)
