"""`federated report`"""

from argparse import ArgumentParser, Namespace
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

    page, *exports = write_report(args.stored, args.out)
    say(f"Wrote {page}")
    if exports:
        say(f"Wrote in {exports[0].parent}: {', '.join(path.name for path in exports)}")
    return 0
