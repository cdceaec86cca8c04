"""What a command puts out: lines that may hold users' own text, and the one file that some write."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from federated.errors import InputError
from federated.storage.files import atomic_write, writing
from federated.text import csv_bytes, printable


def say(*lines: str) -> None:
    say_all(lines)


def say_all(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)


def add_out(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--out", type=Path, default=Path(default), metavar="FILE", help=f"default: {default}")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    parser.set_defaults(usual_out=default)


def check_out(args: Namespace) -> None:
    out = args.out
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file name, such as {out / args.usual_out}.")
    if out.exists() and not args.overwrite:
        raise InputError(f"{out} exists already. Give another --out, or replace it with --overwrite.")


def open_out(args: Namespace, *, shareable: bool = False) -> AbstractContextManager[BinaryIO]:
    """Open it before the work, so that a folder that cannot be written fails at once."""
    with writing(args.out):
        args.out.parent.mkdir(parents=True, exist_ok=True)
    return atomic_write(args.out, shareable=shareable)


def write_rows(file: BinaryIO, rows: Iterable[Iterable[object]], line_end: str = "\r\n") -> None:
    file.write(csv_bytes(rows, line_end))
