"""Printing lines that may hold users' own text."""

from collections.abc import Iterable

from federated.text import printable


def say(*lines: str) -> None:
    say_all(lines)


def say_all(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)
