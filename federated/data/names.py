"""The names of features: finding them in another table, and whether they may leave the site."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from federated.errors import InputError
from federated.text import column_key, did_you_mean

_LONGEST = 200  # characters
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_LONG_NUMBER = re.compile(r"(?i)(?<![^\W_])[xsp]?(\d{4,})")  # R puts an X before a number
_BEFORE_ID = {"sub", "subj", "subject", "participant", "patient", "id"}
_QUALIFIED = re.compile(r"(.*?) \(in .*\)")


def qualified(name: str, table: str) -> str:
    """For a column whose name another has too."""
    return f"{name} (in {table})"


def as_written(name: str) -> str:
    return found[1] if (found := _QUALIFIED.fullmatch(name)) else name


def places(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
    """Where each wanted name is. One that is spelt otherwise counts only if no other could be meant."""
    exact = {name.casefold(): place for place, name in enumerate(given)}
    taken = {name.casefold() for name in wanted}
    keys = {place: _key(name) for name, place in exact.items() if name not in taken}
    counts = Counter(keys.values())
    counts.update(_key(name) for name in taken if name not in exact)
    loose = {key: place for place, key in keys.items() if counts[key] == 2}
    exact |= {name: place for place, name in enumerate(given)}
    found = [exact.get(name, exact.get(name.casefold(), loose.get(_key(name), -1))) for name in wanted]
    if missing := [name for name, place in zip(wanted, found, strict=True) if place < 0]:
        raise InputError(
            f"The feature tables lack {len(missing):,} of the model's {len(wanted):,} columns, such as "
            f"'{missing[0]}'.{did_you_mean(missing[0], [given[place] for place in keys])} Give every table "
            "that trained it under `files`."
        )
    return found


def _key(name: str) -> str:
    return column_key(name.replace(".", "_"))  # R writes Left-Caudate as Left.Caudate


def hold_ids(names: Iterable[str], ids: Iterable[str]) -> bool:
    """As the header of a transposed table does, or of one with a column for each pair of subjects."""
    known = {_tokens(key) for key in ids} - {()}
    lengths = {len(tokens) for tokens in known}

    def holds(name: str) -> bool:
        tokens = _tokens(name)
        long_numbers = {number.lstrip("0") for number in _LONG_NUMBER.findall(name)}
        for start, length in ((i, n) for n in lengths for i in range(len(tokens) - n + 1)):
            if (run := tokens[start : start + length]) in known:
                # A bare number, as in FNC12, is more often a feature's than subject 12's.
                is_number = all(token.isdecimal() for token in run)
                is_marked = length == len(tokens) or (start and tokens[start - 1] in _BEFORE_ID)
                if not is_number or is_marked or not long_numbers.isdisjoint(run):
                    return True
        return False

    return any(len(name) > _LONGEST or holds(name) for name in names)


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(token.lstrip("0") or "0" for token in _TOKEN.findall(text.casefold()))
