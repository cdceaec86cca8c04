"""`federated check`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from federated.cli.text import say_all
from federated.text import first_few

if TYPE_CHECKING:
    from federated.study.checking import Check

HELP = "Show who is in, who is out and why, and every problem with the data, without training."

_SHOWN = 4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="a study or site file")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write every subject's fate to DIR/cohort.csv"
    )


def run(args: Namespace) -> int:
    from federated.cli.progress import print_table, show_progress
    from federated.data.subjects.listing import write_listing
    from federated.study.checking import check_study

    with show_progress() as progress:
        check = check_study(args.study, progress)
    if check.sites:
        print_table(*_table(check))
    lines = ["", *_left_out(check), *(f"Note: {note}" for note in check.notes)]
    if args.out and check.subjects:
        lines.append(f"Wrote {write_listing(args.out, check.subjects, check.strays)}.")
    elif any(subject.reason for subject in check.subjects) or check.strays:
        lines.append("For the whole list, add --out DIR.")
    if check.problems:
        lines += ["To fix:", *(f"- {line}" for problem in check.problems for line in problem.split("\n"))]
    else:
        included = sum(not subject.reason for subject in check.subjects)
        n_features = max(site.n_features for site in check.sites.values())
        lines.append(f"No problems: {included:,} subjects with {n_features:,} features each.")
    say_all(lines)
    return 2 if check.problems else 0


def _table(check: "Check") -> tuple[list[str], list[list[str]], list[str]]:
    sites = check.sites.values()
    columns = {
        "rows": [site.rows for site in sites],
        "out": [site.out for site in sites],
        **{name: [site.classes[name] for site in sites] for name in next(iter(sites)).classes},
        "held out": [site.held_out for site in sites],
        "flat regions": [site.with_flat_regions for site in sites],
    }
    by_site = zip(check.sites, *columns.values(), strict=True)
    rows = [[name, *(f"{count:,}" for count in counts)] for name, *counts in by_site]
    total = ["total", *(f"{sum(counts):,}" for counts in columns.values())]
    return ["site", *columns], rows, total if len(sites) > 1 else []


def _left_out(check: "Check") -> Iterator[str]:
    from federated.data.subjects.listing import ELSEWHERE

    by_site: dict[str, dict[str, list[str]]] = {}
    for subject in check.subjects:
        if subject.reason:
            who = subject.id or f"line {subject.line}"
            site = "" if subject.reason == ELSEWHERE else subject.site
            by_site.setdefault(site, {}).setdefault(subject.reason, []).append(who)
    for site, reasons in sorted(by_site.items()):
        for reason, ids in reasons.items():
            yield f"Out{f' at {site}' if site else ''}, {reason} ({len(ids):,}): {_some(ids)}"
    if check.strays:
        names = [stray.name if isinstance(stray, Path) else stray for stray in check.strays]
        yield f"No row in the subject table ({len(names):,}): {_some(names)}"
    if flat := sum(site.with_flat_regions for site in check.sites.values()):
        yield f"Note: {flat:,} of those who are in have flat or missing regions, whose edges are set to 0."


def _some(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _SHOWN)
