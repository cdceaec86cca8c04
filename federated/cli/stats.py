"""`federated stats`"""

from argparse import ArgumentParser, Namespace

from federated.cli.fit import add_study_arguments, point_to_reports
from federated.cli.text import say

HELP = "Test every edge or feature for an effect of the outcome, allowing for sites and covariates."


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(
        parser, "statistics", "for the results", "a study file; its model and features are ignored"
    )
    parser.add_argument(
        "--permutations", type=int, metavar="N", help="for family-wise error (default: the study's, or 1000)"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="of |t|, for the network-based statistic (default: the study's, or 3.1)",
    )


def run(args: Namespace) -> int:
    from federated.cli.progress import study_progress
    from federated.cli.summary import print_summary
    from federated.results.folder import RESTRICTED
    from federated.study.planning import read_statistics
    from federated.study.running import run_planned

    given = {
        name: value for name in ("permutations", "threshold") if (value := getattr(args, name)) is not None
    }
    planned, atlas = read_statistics(args.study, given)
    with study_progress(args.study, args.out) as progress:
        results = run_planned(planned, atlas, args.out, args.engine, progress)
    print_summary(results)
    point_to_reports(args.out)
    if (tables := args.out / RESTRICTED / "export").is_dir():
        say(f"Its tables are in {tables}.")
    return 0
