"""`federated fit`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from federated.analyses import analysis_of
from federated.cli.text import say

HELP = "Choose, train, score and save the model that a study file describes."


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(
        parser, "results", "for the results and report; an interrupted study goes on from there"
    )


def add_study_arguments(parser: ArgumentParser, out: str, purpose: str, study: str = "a study file") -> None:
    parser.add_argument("study", type=Path, help=study)
    parser.add_argument(
        "--out", type=Path, default=Path(out), metavar="DIR", help=f"{purpose} (default: {out})"
    )
    add_engine_argument(parser)


def add_engine_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=("ray", "local"),
        help="a process for each site, or all in one, which starts sooner (default: the study's, or ray)",
    )


def run(args: Namespace) -> int:
    results = fit_and_summarise(args.study, args.out, args.engine)
    models = (
        ". Each site keeps its own model" if results["seed"] is None else ", and each site's model beside it"
    )
    say(f"Wrote {args.out / 'results.json'}{models * bool(analysis_of(results).saved)}.")
    point_to_reports(args.out)
    return 0


def point_to_reports(out: Path) -> None:
    page, restricted = out / "report.html", out / "restricted" / "report.html"
    if page.is_file():  # or else a warning has said why not
        say(f"The report to share is {page}. Open it in a browser.")
    if restricted.is_file():
        say(f"The full report, with single features, is {restricted}. It is restricted: do not share it.")


def fit_and_summarise(study: Path, out: Path, engine: str | None) -> dict[str, Any]:
    from federated.cli.progress import study_progress
    from federated.cli.summary import print_summary
    from federated.study.planning import read_study
    from federated.study.running import run_planned

    with study_progress(study, out) as progress:
        results = run_planned(*read_study(study), out, engine, progress)
    print_summary(results)
    return results
