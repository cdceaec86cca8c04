"""`federated compare`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.fit import add_study_arguments, point_to_reports
from federated.cli.text import say
from federated.results.fields import Comparison
from federated.text import printable

HELP = (
    "Run the paper's twelve models, a shared one and a Gaussian process on the same folds, and tabulate them."
)


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(
        parser, "comparison", "for the table and the models; what is finished there is not redone"
    )
    parser.add_argument(
        "--models",
        type=lambda text: text.split(","),
        action="extend",
        metavar="A,B",
        help="only these: a coupling, a penalty, both joined by a hyphen, or gp",
    )


def run(args: Namespace) -> int:
    from federated.cli.progress import study_progress
    from federated.results.sharing import shareable
    from federated.study.comparison import compare_models

    with study_progress(args.study, args.out) as progress:
        comparison = compare_models(args.study, args.out, args.models, args.engine, progress)
    _print_table(shareable(comparison))
    _print_files(comparison, args.out)
    return 0


def _print_table(comparison: Comparison) -> None:
    """Plain text, so that no figure is cut short to fit a narrow terminal."""
    from federated.cli.progress import plain_console
    from federated.report.comparison.table import notes, sections
    from federated.report.model import model_report
    from federated.results.comparison import finished

    for title, headings, lines in sections(comparison):
        table = [["Model", *headings], *([row.name, *cells] for row, cells in lines)]
        widths = [max(len(cells[i]) for cells in table if i < len(cells)) for i in range(len(table[0]))]
        print(f"\n{title}")
        for cells in table:
            padded = " ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=False))
            print(padded.rstrip() if cells[1:] else f"{padded} not run: see below")
    console = plain_console()
    console.print()
    for note in notes(comparison):
        console.print(printable(note))
    for name, found in finished(comparison).items():
        for problem in model_report(found).problems():
            console.print(f"Warning: {name}: {problem}", style="bold yellow")


def _print_files(comparison: Comparison, out: Path) -> None:
    from federated.report.comparison import export
    from federated.results import comparison as stored

    if reused := sum(entry["reused"] for entry in comparison["models"]):
        print(f"Models that were finished already, and were reused: {reused}.")
    files = f"{stored.FILE}, {export.CSV_FILE} and {export.LATEX_FILE}"
    say(f"Wrote {files} in {out}.")
    point_to_reports(out)
    if comparison["seed"] is None:
        print("Each site keeps its own models. MODEL.json gives each one's id.")
    else:
        say(f"To use a model: federated predict {out / stored.model_file('MODEL')} STUDY")
