"""`federated predict`"""

import csv
import io
from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.text import printable
from federated.errors import InputError
from federated.storage import atomic_write

HELP = "Apply a saved model to the subjects of a study file."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="the folder that `fit` wrote, or one site's weights file")
    parser.add_argument(
        "study", type=Path, help="a study file for the subjects to predict; they need no labels"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("predictions.csv"), metavar="FILE", help="default: predictions.csv"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run(args: Namespace) -> int:
    out: Path = args.out
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file name, such as {out / 'predictions.csv'}.")
    if out.exists() and not args.overwrite:
        raise InputError(f"{out} exists already. Give another --out, or replace it with --overwrite.")
    from federated.cli.progress import show_progress
    from federated.prediction import Prediction, predict_study
    from federated.tables.cells import csv_text

    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as file:  # opened first, so that a folder that cannot be written fails at once
        with show_progress() as progress:
            rows, excluded = predict_study(args.model, args.study, progress=progress)
        text = io.StringIO()
        csv.writer(text).writerows(
            [
                Prediction._fields,
                *(row._replace(id=csv_text(row.id), site=csv_text(row.site)) for row in rows),
            ]
        )
        file.write(text.getvalue().encode())
    cases = sum(row.prediction == "case" for row in rows)
    print(f"Wrote {printable(str(out))}: {len(rows):,} subjects, {cases:,} predicted to be cases.")
    for reason, count in excluded.items():
        print(f"Not predicted: {printable(reason)} ({count:,}).")
    return 0
