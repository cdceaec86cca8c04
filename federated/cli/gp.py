"""`federated gp`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from federated.analyses.gp import INFERENCES
from federated.cli.groups import subcommands
from federated.cli.text import add_out, check_out, open_out, say, say_all, write_rows
from federated.errors import InputError

if TYPE_CHECKING:
    from federated.analyses.gp.estimator import GPClassifier
    from federated.analyses.gp.tables import LabelledRows

HELP = "Train and apply a Gaussian-process classifier on tables of features, on this machine."
_UNINFORMATIVE = (
    "  That is no better than knowing the share of cases. Leaving a subject out then moves that share the "
    "wrong way, which lowers the AUC, so one below 0.5 is not shown."
)


def add_arguments(parser: ArgumentParser) -> None:
    add = subcommands(parser)
    fit, predict, loo = add(_fit), add(_predict), add(_loo)
    predict.add_argument("model", type=Path, help="the file that `federated gp fit` wrote")
    for command, out in ((fit, "gp.npz"), (predict, "probabilities.csv"), (loo, "calibration.png")):
        command.add_argument(
            "tables", type=Path, nargs="+", metavar="TABLE", help="features, with an Id column"
        )
        add_out(command, out)
    for command in (fit, loo):
        option = command.add_argument
        option("--labels", type=Path, required=True, metavar="TABLE", help="Id, and Class: 1 case, 0 control")
        option("--inference", choices=INFERENCES, help="default: ep")
        option("--modalities", action="store_true", help="a length scale for each table")
        option("--paper", action="store_true", help="the paper's sampler, starting values and priors")
        option("--chains", type=int, help="of the sampler (default: 4, or 1 with --paper)")
        option("--draws", type=int, help="in each chain, before burn-in and thinning (default: 1000)")
        option("--seed", type=int, help="of the sampler (default: 0)")
    loo.add_argument("--exact", action="store_true", help="fit again without each subject")


def run(args: Namespace) -> int:
    check_out(args)
    inputs = [*args.tables, vars(args).get("labels") or args.model]
    if args.out.exists() and any(path.exists() and args.out.samefile(path) for path in inputs):
        raise InputError(f"{args.out} is one of the files to read. Give another --out.")
    args.action(args)
    return 0


def _fit(args: Namespace) -> None:
    """Train on labelled tables, and save the model."""
    from federated.analyses.gp.report import fit_lines
    from federated.analyses.gp.saved import SavedGp
    from federated.cli.progress import show_progress

    gp, training = _prepare(args)
    with open_out(args) as file, show_progress() as progress:
        gp.fit_quietly(training.rows, training.is_case, progress)
        settings = {"inference": gp.inference}
        SavedGp(gp.posterior_, tuple(training.columns), settings=settings, transform=gp.transform_).write_to(
            file
        )
    say_all(fit_lines(gp))
    say(f"Wrote {args.out}. It holds the training subjects' features, so keep it as you keep those.")


def _predict(args: Namespace) -> None:
    """Write Id,Probability for every subject of the tables, which may be of any length."""
    from scipy.special import ndtr

    from federated.analyses.gp.estimator import blas_threads
    from federated.analyses.gp.saved import SavedGp
    from federated.analyses.gp.tables import Joined, count_subjects
    from federated.analyses.saved import classifier_in
    from federated.cli.progress import show_progress
    from federated.data.tables.cells import csv_text
    from federated.features.transform import Rows

    saved = SavedGp.load(args.model) if classifier_in(args.model) == "gp" or not args.model.exists() else None
    if not (saved and saved.columns):
        raise InputError(
            f"{args.model} is not a model from `federated gp fit`, or is damaged. Give the model before the "
            "tables. A study's model is applied by `federated predict`."
        )
    joined, total, done = Joined(args.tables, saved.columns), count_subjects(args.tables), 0
    threads = blas_threads(len(saved.posterior.geometry.rows))
    with threads, open_out(args) as file, show_progress() as progress:
        write_rows(file, [("Id", "Probability")], "\n")
        progress("Predicting", 0, total)
        for ids, rows in joined.blocks():
            if not done:
                saved.transform.check_units(rows, saved.columns)
            probabilities = ndtr(saved.posterior.decisions(saved.transform.apply(Rows(rows)))).tolist()
            write_rows(file, zip(map(csv_text, ids), probabilities, strict=True), "\n")
            for _ in ids:
                progress("Predicting", done := done + 1, total)
    say(f"Wrote {args.out}: {done:,} subjects.")


def _loo(args: Namespace) -> None:
    """Score by leave-one-out cross-validation, and draw the calibration plot."""
    from federated.analyses.gp.calibration import calibration_plot
    from federated.analyses.gp.validation import leave_one_out
    from federated.cli.progress import show_progress

    if (kind := args.out.suffix.lower()[1:]) not in ("png", "pdf", "svg"):
        raise InputError(f"{args.out} is to be a picture. End its name with .png, .pdf or .svg.")
    gp, training = _prepare(args)
    with open_out(args, shareable=True) as file:
        with show_progress() as progress:
            classes = training.is_case.astype(int)  # as the table has them
            result = leave_one_out(gp, training.rows, classes, exact=args.exact, progress=progress)
        calibration_plot(result).savefig(file, format=kind)
    say(
        f"Leave-one-out, {result.method}, by {INFERENCES[gp.inference]}:",
        f"  {result.scores()}.",
        *[_UNINFORMATIVE] * (not result.is_informative),
        *[f"  {result.repeats:,} rows are repeat scans, and each person's were left out together."]
        * bool(result.repeats),
        *(f"Warning: {problem}" for problem in result.problems),
        f"Wrote {args.out}.",
    )


def _prepare(args: Namespace) -> tuple["GPClassifier", "LabelledRows"]:
    from federated.analyses.gp.estimator import GPClassifier
    from federated.analyses.gp.tables import read_training

    gp = GPClassifier.paper() if args.paper else GPClassifier()
    gp.inference = args.inference or gp.inference
    for option, name in (("chains", "chains"), ("draws", "draws"), ("seed", "random_state")):
        if (value := getattr(args, option)) is not None:
            if gp.inference != "mcmc":
                raise InputError(f"--{option} is for the sampler. Add --inference mcmc, or leave it out.")
            setattr(gp, name, value)
    if not 0 <= (args.seed or 0) < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}.")
    training = read_training(args.tables, args.labels)
    if args.modalities:
        names = [path.stem for path in args.tables]
        names = names if len(set(names)) == len(names) else list(map(str, args.tables))
        gp.modalities = [names[file] for file in training.files]
    cases, (subjects, features) = training.is_case.sum(), training.rows.shape
    say(f"{subjects:,} subjects ({cases:,} cases), {features:,} features.")
    return gp, training
