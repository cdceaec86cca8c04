"""`federated report`"""

from argparse import ArgumentParser, Namespace
from itertools import groupby
from pathlib import Path

from federated.cli.text import say

HELP = "Write the report of stored results again, with its figures and edges as files."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "stored",
        type=Path,
        metavar="DIR",
        help="the folder of a fit or a comparison, or a results file in it",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write there instead")


def run(args: Namespace) -> int:
    from federated.report.folder import write_report
    from federated.results.folder import RESTRICTED

    for folder, paths in groupby(write_report(args.stored, args.out), lambda path: path.parent):
        names = [path.name for path in paths]
        note = " (restricted: do not share)" * (RESTRICTED in folder.parts[-2:])
        where = (
            f"{folder / names[0]}{note}"
            if names[0].endswith(".html")
            else f"in {folder}{note}: {', '.join(names)}"
        )
        say(f"Wrote {where}")
    return 0
