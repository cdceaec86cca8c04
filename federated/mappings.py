"""Sorting values under keys."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


def collect(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Each key's values. Both stay in the order in which they came."""
    found: dict[Key, list[Value]] = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found
