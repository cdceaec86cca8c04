"""A copy of a scan has one of its tokens, and a stranger's scan has none."""

import numpy as np
import pytest

from federated.overlap.tokens import Scans
from federated.simulation import simulate

EDGES = simulate(regions=40, sites=1, subjects=200, seed=3).features


def table(rng, columns):
    """Volumes, thicknesses and rates, all of which follow the size of the head."""
    units, head = np.resize([3e4, 2.5, 900, 0.4], columns), rng.normal(size=(200, 1))
    return units * np.exp(0.1 * (head + rng.normal(size=(200, columns))))


def matches(first, second, is_connectome=False):
    sites = [Scans(rows, is_connectome=is_connectome) for rows in (first, second)]
    ours, theirs = (site.tokens(max(each.fineness for each in sites)) for site in sites)
    known = {token for scan in theirs for token in scan} - {b""}
    return [not known.isdisjoint(scan) for scan in ours]


@pytest.mark.parametrize(
    "rewrite", [np.copy, np.arctanh, np.float16, lambda r: 0.8 * r, lambda r: r.round(3)]
)
def test_a_connectome_is_found_however_it_was_written(rewrite):
    assert matches(EDGES[:120], rewrite(EDGES[75:]), True) == [False] * 75 + [True] * 45


@pytest.mark.parametrize("columns", [10, 40, 3000])
def test_a_row_in_mixed_units_is_found_at_five_digits(columns):
    rows = table(np.random.default_rng(columns), columns)
    copies = np.char.mod("%.5g", rows[75:]).astype(float) if columns < 100 else rows[75:]
    assert matches(rows[:120], copies) == [False] * 75 + [True] * 45


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(1, 6, (1000, 4)),
        lambda rng: rng.normal(50, 10, (1000, 2)).round(),
        lambda rng: rng.poisson(rng.exponential(0.3, (1000, 1)), (1000, 30)).clip(0, 3),  # a questionnaire
        lambda rng: rng.normal(size=(1000, 3)) @ np.random.default_rng(0).normal(size=(3, 60)),
        lambda rng: 1e-9 * rng.normal(size=(1000, 30)),
        lambda rng: rng.normal(size=(1000, 30)) + 1e4,
        lambda rng: np.zeros((1000, 30)),
    ],
)
def test_strangers_are_not_matched_by_chance(draw):
    rng = np.random.default_rng(1)
    assert not any(matches(draw(rng), draw(rng)))


def test_many_coarse_columns_are_enough():
    rows = np.random.default_rng(0).integers(0, 2, (200, 500))
    assert matches(rows[:120], rows[75:]) == [False] * 75 + [True] * 45
