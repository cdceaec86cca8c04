"""Users' own text, made safe to show and to store."""

import re


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, become escapes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def csv_text(text: str) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-]?\d+", text)
    return f"'{text}" if is_formula else text
