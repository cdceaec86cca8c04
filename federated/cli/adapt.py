"""`federated adapt`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.text import add_out, check_out, say

HELP = "Adapt a saved model to a new site's few labelled subjects, without the other sites."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="the folder that `fit` wrote, or the mean model's file")
    parser.add_argument("study", type=Path, help="a study or site file for the new site's subjects")
    add_out(parser, "adapted.npz")
    parser.add_argument(
        "--pull", type=float, help="towards the mean model; less trusts the new subjects more"
    )


def run(args: Namespace) -> int:
    check_out(args)
    from federated.analyses.linear.adaptation import PULL
    from federated.report.wording import listed
    from federated.study.prediction import adapt_study

    adapted = adapt_study(args.model, args.study, args.out, pull=PULL if args.pull is None else args.pull)
    used = [f"{count:,} {name}" for name, count in adapted.settings["adapted"].items() if name != "pull"]
    say(
        f"Wrote {args.out}, adapted to {listed(used)}. "
        f"Give it to `federated predict`, and keep trained-{args.out.stem}.txt beside it, so that these "
        "subjects are left out of its scores."
    )
    return 0
