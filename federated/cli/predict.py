"""`federated predict`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.text import add_out, check_out, open_out, say, say_all, write_rows

HELP = "Apply a saved model to the subjects of a study file, and score it on those with an outcome."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="the folder that `fit` wrote, or a weights file")
    parser.add_argument(
        "study", type=Path, help="a study or site file for the subjects to predict; they need no labels"
    )
    add_out(parser, "predictions.csv")


def run(args: Namespace) -> int:
    check_out(args)
    from federated.cli.progress import show_progress
    from federated.data.tables.cells import csv_text
    from federated.outcomes import TwoClasses
    from federated.study.prediction import load_models, predict_study

    with open_out(args) as file, show_progress() as progress:
        rows, excluded = predicted = predict_study(args.model, args.study, progress=progress)
        write_rows(file, [rows[0]._fields])
        write_rows(file, (row._replace(id=csv_text(row.id), site=csv_text(row.site)) for row in rows))
    saved, cases = load_models(args.model)[0], sum(row.prediction == "case" for row in rows)
    calls = f", {cases:,} predicted to be cases" * isinstance(saved.outcome, TwoClasses)
    say(
        f"Wrote {args.out}: {len(rows):,} subjects{calls}.",
        saved.outcome.explain(saved.settings.get("classes")),
    )
    say_all(f"Not predicted: {reason} ({count:,})." for reason, count in excluded.items())
    if predicted.scores:
        from federated.cli.summary import print_predicted

        print_predicted(predicted.scores)
    return 0
