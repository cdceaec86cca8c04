"""Users' own text, made safe to show."""


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, become escapes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks are kept."""
    return "\n".join(map(printable, text.split("\n")))
