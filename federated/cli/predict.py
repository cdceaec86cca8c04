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


def _cells(fields: dict[str, object]) -> dict[str, object]:
    """A field with an entry for each class gives a column for each."""
    cells: dict[str, object] = {}
    for field, value in fields.items():
        cells |= (
            {f"{field}_{name}": each for name, each in value.items()}
            if isinstance(value, dict)
            else {field: value}
        )
    return cells


def run(args: Namespace) -> int:
    check_out(args)
    from federated.cli.progress import show_progress
    from federated.data.tables.cells import csv_text
    from federated.outcomes import TwoClasses
    from federated.study.prediction import load_models, predict_study

    with open_out(args) as file, show_progress() as progress:
        rows, excluded = predicted = predict_study(args.model, args.study, progress=progress)
        write_rows(file, [[*_cells(rows[0]._asdict())]])
        cells = (_cells(row._asdict()).values() for row in rows)
        write_rows(
            file, ([csv_text(cell) if isinstance(cell, str) else cell for cell in row] for row in cells)
        )
    saved, cases = load_models(args.model)[0], sum(row.prediction == "case" for row in rows)
    calls = f", {cases:,} predicted to be cases" * isinstance(saved.outcome, TwoClasses)
    say(
        f"Wrote {args.out}: {len(rows):,} subjects{calls}.",
        saved.outcome.explain(saved.settings.get("classes")),
    )
    say_all(f"Not predicted: {reason} ({count:,})." for reason, count in excluded.items())
    if predicted.scores:
        from federated.cli.summary import print_predicted

        print_predicted(predicted.scores, may_have_trained=predicted.may_have_trained)
    return 0
