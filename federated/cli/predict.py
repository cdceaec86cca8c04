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
    parser.add_argument("model", type=Path, help="the folder that `fit` wrote, or a weights file")
    parser.add_argument(
        "study", type=Path, help="a study or site file for the subjects to predict; they need no labels"
    )
    add_out(parser, "predictions.csv")


def add_out(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--out", type=Path, default=Path(default), metavar="FILE", help=f"default: {default}")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def check_out(args: Namespace, example: str) -> None:
    if args.out.is_dir():
        raise InputError(f"{args.out} is a folder. Give --out a file name, such as {args.out / example}.")
    if args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists already. Give another --out, or replace it with --overwrite.")


def run(args: Namespace) -> int:
    check_out(args, "predictions.csv")
    out: Path = args.out
    from federated.cli.progress import show_progress
    from federated.prediction import predict_study
    from federated.tables.cells import csv_text

    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as file:  # opened first, so that a folder that cannot be written fails at once
        with show_progress() as progress:
            rows, excluded = predict_study(args.model, args.study, progress=progress)
        text = io.StringIO()
        csv.writer(text).writerows(
            [
                rows[0]._fields,
                *(row._replace(id=csv_text(row.id), site=csv_text(row.site)) for row in rows),
            ]
        )
        file.write(text.getvalue().encode())
    cases = sum(row.prediction == "case" for row in rows)
    print(f"Wrote {printable(str(out))}: {len(rows):,} subjects, {cases:,} predicted to be cases.")
    for reason, count in excluded.items():
        print(f"Not predicted: {printable(reason)} ({count:,}).")
    return 0
