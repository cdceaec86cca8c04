"""Sex, and bands of age. The bands are fixed, or two cuts close together could single a person out."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from federated.text import column_key

AGES = (12, 18, 30, 50, 65, 75)  # years
LEVELS = 8  # of sex, and of age. The last is a missing value
_NAMES = (
    re.compile(r"(pt)?(sex|gender)(atbirth|assignedatbirth)?|(is)?(fe)?male"),
    re.compile(r"(scan|interview|baseline)?age(at[a-z]+|in)?(years?|yrs?|months?)?"),
)


def columns_of(names: Sequence[str]) -> list[list[int]]:
    """Where sex and age stand among the covariates' columns. A covariate with categories has several."""
    firsts = (next((name for name in names if each.fullmatch(column_key(name))), None) for each in _NAMES)
    return [[place for place, name in enumerate(names) if name == first] for first in firsts]


def levels_of(covariates: np.ndarray | None, names: Sequence[str], subjects: int) -> NDArray[np.intp]:
    """2 × subjects."""
    levels, (sex, age) = np.full((2, subjects), LEVELS - 1), columns_of(names)
    if covariates is None:
        return levels
    for level in range(LEVELS - 1):
        if len(sex) == 1:
            levels[0, covariates[:, sex[0]] == level] = level
        elif level < len(sex):
            levels[0, covariates[:, sex[level]] == 1] = level
    if len(age) == 1:
        key = column_key(names[age[0]])
        in_months = "month" in key or key == "interviewage"  # as the NDA has it
        years = covariates[:, age[0]] / (12 if in_months else 1)
        levels[1] = np.where(np.isnan(years), LEVELS - 1, np.digitize(years, AGES))
    return levels


def hosts_of_levels(are_few: Callable[[NDArray[np.intp]], NDArray[np.bool_]]) -> NDArray[np.intp]:
    """2 × levels: the level that each is counted at, so that none has a few subjects of a class.

    `are_few(hosts)` is 2 × levels × (classes, and all of them), once each level is counted at its host.
    """
    levels, rest = np.arange(LEVELS), LEVELS - 1
    hosts = np.full((2, LEVELS), rest)
    sexes, ages = (np.flatnonzero(~few[:rest].any(axis=1)) for few in are_few(np.array([levels, levels])))
    hosts[0, sexes] = sexes
    if ages.size:
        hosts[1, :rest] = ages[(np.searchsorted(ages, levels[:rest], "right") - 1).clip(0)]
    # The total less the others would give the rest away. A few join a level, and more would falsify it.
    for own, few in zip(hosts, are_few(hosts)[:, rest], strict=True):
        if few[-1]:
            own[own == rest] = own.min()
        elif few.any():
            own[:] = rest
    return hosts


def runs(counts: NDArray[np.integer], least: int) -> NDArray[np.intp]:
    """Numbers neighbouring entries alike, from 0, so that each run holds at least so many."""
    numbers, number, held = np.zeros(len(counts), dtype=np.intp), 0, 0
    for place, count in enumerate(counts.tolist()):
        if held >= least and count and counts[place:].sum() >= least:
            number, held = number + 1, 0
        numbers[place], held = number, held + count
    return numbers


def group_of_level(counts: NDArray[np.integer], least: int) -> NDArray[np.intp]:
    """2 × levels: each one's group, or -1. A group has at least so many subjects."""
    groups, first = np.full(counts.shape, -1), 0
    large = np.flatnonzero(counts[0, :-1] >= least)
    groups[0, large] = np.arange(len(large))
    groups[1, :-1] = runs(counts[1, :-1], least)
    for own, sizes in zip(groups, counts, strict=True):
        if own.max() < 1:
            own[:] = -1
            continue
        if 0 < sizes[own < 0].sum() < least // 4:  # the total less the groups would give these few away
            own[own < 0] = np.bincount(own[own >= 0], sizes[own >= 0]).argmax()
        own[own >= 0] += first
        first = own.max() + 1
    return groups


def band_name(levels: NDArray[np.intp]) -> str:
    low, high = levels.min(), levels.max()
    if low == 0:
        return f"Age under {AGES[high]}"
    return f"Age {AGES[low - 1]} or over" if high == len(AGES) else f"Age {AGES[low - 1]} to {AGES[high] - 1}"
