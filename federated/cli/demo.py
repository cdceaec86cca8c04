"""`federated demo`"""

import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from federated.cli.fit import add_engine_argument, fit_and_summarise, point_to_reports
from federated.cli.text import say

HELP = "Train on simulated data from four sites, and show the result."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the data, study file and results in a new folder"
    )
    add_engine_argument(parser)


def run(args: Namespace) -> int:
    from federated.simulation import simulate
    from federated.simulation.files import write_study

    print("These data are simulated: the scores below say nothing about any disease.", flush=True)
    study = simulate(regions=80, sites=4, subjects=400, effect=0.04, seed=1)
    with nullcontext(args.out) if args.out else tempfile.TemporaryDirectory(prefix="federated") as folder:
        results = fit_and_summarise(write_study(study, Path(folder)), Path(folder, "results"), args.engine)
        page = Path(folder, "results", "restricted", "report.html")  # no real person is in it
        kept = _keep(page) if not args.out and page.is_file() else None
    planted, selected = study.planted != 0, results["model"]["selected"]
    print(
        f"\nThe simulation planted {planted.sum():,} edges. The model found {planted[selected].sum():,}; "
        f"chance would find {planted.mean() * len(selected):,.0f}."
    )
    if args.out:
        say(f"The data, study file and results are in {args.out}.")
        point_to_reports(args.out / "results")
    else:
        print("To keep the data, study file and results too, run: federated demo --out demo")
    if kept:
        say(f"The report is {kept}. Open it in a browser.")
    return 0


def _keep(page: Path) -> Path | None:
    """In the current folder, since a browser may not be allowed into the temporary one."""
    try:
        return Path(shutil.copyfile(page, "demo-report.html"))
    except OSError as error:
        say(f"The report cannot be written to this folder: {error.strerror}.")
        return None
