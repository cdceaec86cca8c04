"""`federated check` on text time series, beside `numpy.loadtxt` on the same files."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.setting import Setting, header, row, timed
from federated.settings.data import CACHE_FOLDER

VOLUMES, REGIONS, SITES = 196, 200, 20  # as in ABIDE, with the CC200 atlas
STUDY = """
atlas = "nodes.csv"

[data]
subjects = "subjects.csv"
id = "id"
site = "site"
label = "dx"
case = 1
control = 0
files = "scans/{id}_rois.1D"
kind = "timeseries"
"""


def write_study(folder: Path, subjects: int, digits: str) -> list[Path]:
    """Files laid out as C-PAC's are. Each has other rows of one long series, since formatting is slow."""
    rng = np.random.default_rng(0)
    lines = ["\t".join(digits % value for value in volume) for volume in rng.normal(0, 30, (2000, REGIONS))]
    labels = "\t".join(f"#{label}" for label in range(1, REGIONS + 1))
    (folder / "scans").mkdir()
    paths = [folder / "scans" / f"{50_000 + i}_rois.1D" for i in range(subjects)]
    for path in paths:
        path.write_text("\n".join([labels, *(lines[i] for i in rng.permutation(len(lines))[:VOLUMES]), ""]))
    rows = (f"{50_000 + i},site{i * SITES // subjects},{i % 2}\n" for i in range(subjects))
    (folder / "subjects.csv").write_text("id,site,dx\n" + "".join(rows))
    centres = rng.uniform(-60, 60, (REGIONS, 3))
    np.savetxt(folder / "nodes.csv", centres, delimiter=",", header="x,y,z", comments="")
    (folder / "study.toml").write_text(STUDY)
    return paths


def _cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def checking(setting: Setting) -> None:
    """`federated check` on 1,000 text time series, against numpy.loadtxt"""
    for digits in ("%.6f", "%.18e"):  # C-PAC's, and the default of numpy.savetxt
        _compare(digits, *((1000, 5) if setting.full else (200, 1)))


def _compare(digits: str, subjects: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = write_study(folder, subjects, digits)

        def load() -> None:
            for path in paths:
                np.loadtxt(path)

        # As in any installation, modules are compiled once and not at every start.
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(folder / "code"),
        }

        def check() -> None:
            command = [sys.executable, "-m", "federated", "check", str(folder / "study.toml")]
            subprocess.run(command, check=True, capture_output=True, env=environment)

        check()
        steps = {"numpy.loadtxt alone": load, "the whole command, no cache": check, "with the cache": check}
        seconds: dict[str, list[tuple[float, float]]] = {title: [] for title in steps}
        for _ in range(repeats):
            shutil.rmtree(folder / CACHE_FOLDER, ignore_errors=True)
            for title, step in steps.items():
                before = _cpu_seconds()
                seconds[title].append((timed(step)[0], _cpu_seconds() - before))
    header(
        f"Checking {subjects:,} text files of {VOLUMES} × {REGIONS}, written with {digits}",
        "step",
        "wall time",
        "CPU time",
        "ratio",
    )
    medians = np.median(list(seconds.values()), axis=1)
    for title, (wall, cpu) in zip(steps, medians, strict=True):
        row(title, f"{wall:.2f} s", f"{cpu:.2f} s", f"{wall / medians[0, 0]:.2f}")


if __name__ == "__main__":
    checking(Setting(full=True))
