"""Users' own text: made safe to show, and matched with what they may have meant."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from difflib import get_close_matches


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, become escapes."""
    if text.isprintable():  # such as a whole figure in a page
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks are kept."""
    return "\n".join(map(printable, text.split("\n")))


def timed(entry: str) -> str:
    """For a log. The time is local and has its zone, since a consortium's logs are read side by side."""
    return f"{datetime.now().astimezone().isoformat(timespec='seconds')} {entry}"


def untimed(entries: str) -> str:
    return re.sub(r"(?m)^[-\d]{10}T[-+:\d]{14} ", "", entries)


def column_key(name: str) -> str:
    """Column names are compared without regard to case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_#-]+", "", name).casefold()


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no choice is close."""
    spelling = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), spelling, n=1)
    return f" Did you mean '{spelling[close[0]]}'?" if close else ""


def first_few(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + ", …" * (len(items) > most)


def csv_bytes(rows: Iterable[Iterable[object]], line_end: str = "\r\n") -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
