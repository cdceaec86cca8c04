"""One person moves no term by more than UNIT, whatever the rows and the request."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from federated.analyses.private import statistics
from federated.analyses.private.accounting import UNIT
from federated.analyses.private.modes import on_edges, project, smooth_modes
from federated.analyses.private.scores import auc, proportion, scores_from
from federated.analyses.private.statistics import RANK_SCALES, People, exact_term
from federated.analyses.private.training import Noisy
from federated.protocol.arrays import pack
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.simulation.connectomes import lattice


def query(statistic, centre, scale, weights, **fields):
    arrays = {"centre": centre, "scale": scale, "weights": weights}
    packed = {name: pack(np.float32(values)) for name, values in arrays.items()}
    return Query(
        statistic=statistic,
        **{"radius": 1, "blocks": 1, "low": -1, "high": 1, "targets": [-1, 1]} | packed | fields,
    )


def wild(rng, *shape):
    return rng.standard_normal(shape) * 10.0 ** rng.choice(
        [0, 0, 0, 0, -30, 3, 37], shape[:1] + (1,) * (len(shape) - 1)
    )


@pytest.mark.parametrize("statistic", Query.Statistic.values())
def test_one_person_moves_a_term_by_at_most_a_unit(statistic, monkeypatch):
    monkeypatch.setattr(statistics, "_AT_ONCE", 16)
    rng, longest = np.random.default_rng(statistic), 0
    for trial in range(150):
        rows, width = rng.integers(1, 30), rng.choice([1, 3, 20])
        person = np.sort(rng.integers(0, rng.integers(1, 20), rows))
        people = People(
            np.float32(wild(rng, rows, width)),
            rng.random(rows) < rng.random(),
            person,
            rng.integers(9, size=rows),
        )
        arrays = wild(rng, 3, width) if trial % 2 else rng.standard_normal((3, width))
        asked = query(statistic, *arrays, radius=rng.choice([0, 1e-9, 1, 5]), in_octaves=trial % 3 == 0)
        asked.targets[:] = 100 * rng.standard_normal(2)
        if trial % 4 > 1:
            asked.step_sizes[:] = wild(rng, 2)
            pack(np.float32(wild(rng, 2, width)), asked.path)
        asked.lean = (0, -0.5, 40, np.nan, 0)[trial % 5]
        asked.blocks = rng.integers(1, 3)
        gone = person == rng.choice(person)
        change = exact_term(people, asked) - exact_term(people.take(~gone), asked)
        longest = max(longest, sum(int(value) ** 2 for value in change))
        if statistic != Query.RANKS:  # so that nobody else's part has moved, not even by its rounding
            np.testing.assert_array_equal(change, exact_term(people.take(gone), asked))
    assert (0.6 * UNIT) ** 2 < longest <= UNIT**2


def test_a_projection_is_of_one_row_alone_and_the_weights_on_edges_are_its_adjoint():
    rng, modes = np.random.default_rng(0), smooth_modes(lattice(20), 6)
    edges, weights = rng.standard_normal((9, 190)).astype(np.float32), rng.standard_normal(21)
    np.testing.assert_array_equal(project(edges, modes)[4:5], project(edges[4:5], modes))
    np.testing.assert_allclose(project(edges, modes) @ weights, edges @ on_edges(weights, modes), atol=1e-4)


def test_the_modes_do_not_depend_on_the_units_or_the_order_of_the_centres():
    rng = np.random.default_rng(0)
    centres, order = rng.uniform(-60, 60, (30, 3)), rng.permutation(30)
    first, second = smooth_modes(centres, 8), smooth_modes(centres[order] / 2 + 45, 8)
    np.testing.assert_allclose(np.abs(first[order]), np.abs(second), atol=1e-5)


def test_ranks_give_scikit_learns_auc_with_ties():
    rng = np.random.default_rng(0)
    is_case = rng.random(70) < 0.3
    rows = np.round(rng.standard_normal((70, 1)) + is_case[:, None])
    balance, pairs = (
        exact_term(
            People(rows, 2.0 * is_case - 1, np.arange(70), np.arange(70)), query(Query.RANKS, [0], [1], [1])
        )
        / RANK_SCALES
    )
    assert (1 + balance / pairs) / 2 == pytest.approx(roc_auc_score(is_case, rows[:, 0]), abs=1e-6)


@pytest.mark.parametrize(
    ("shift", "truth", "noise"), [(0, 0.5, 0.01), (0, 0.5, 3), (0.954, 0.75, 3), (0.954, 0.75, 10)]
)
def test_the_intervals_cover_with_little_noise_and_with_much(shift, truth, noise):
    rng, asked, covered, widths = np.random.default_rng(1), query(Query.RANKS, [0], [1], [1]), [], []
    for _ in range(200):
        totals = np.zeros(2)
        for offset, size in enumerate((10, 30, 40, 90)):
            is_case = rng.random(size) < 0.2 + 0.1 * offset
            rows = (rng.standard_normal(size) + shift * is_case + offset)[:, None]
            totals += (
                exact_term(People(rows, 2.0 * is_case - 1, np.arange(size), np.arange(size)), asked) / UNIT
            )
        right = rng.binomial(80, truth)
        found = (
            auc((totals + noise * rng.standard_normal(2)) / RANK_SCALES, noise / RANK_SCALES, 4),
            proportion(*(np.array([right, 80 - right]) + noise * rng.standard_normal(2)), noise),
        )
        covered.append([each.low <= truth <= each.high for each in found])
        widths.append([each.high - each.low for each in found])
    assert (np.mean(covered, axis=0) > 0.915).all()
    assert (np.median(widths, axis=0) < 0.24 + 0.05 * noise).all()


def scored(people, noise, rng):
    """The sums of a model whose AUC, sensitivity and specificity are 0.65, with noise."""
    calls = people / 2 * np.array([0.65, 0.35, 0.35, 0.65]) + 2 * noise * rng.standard_normal(4)
    ranks = people / 4 * np.array([0.3, 1]) * RANK_SCALES + noise * rng.standard_normal(2)
    return scores_from(Noisy(calls, 2 * noise), Noisy(ranks, noise), 4, None, 2)


def test_noise_gives_no_score_near_perfection_and_hides_one_that_says_nothing():
    rng = np.random.default_rng(0)  # a noise of 10 is that of ε = 2
    found = {size: [scored(size, 10, rng).within_site_auc for _ in range(400)] for size in (60, 230, 1000)}
    values = {size: [each.value for each in found[size] if each.value is not None] for size in found}
    assert len(values[60]) < 20 and len(values[1000]) == 400
    assert np.quantile(values[230], 0.99) < 0.87 and np.mean(values[1000]) == pytest.approx(0.65, abs=0.01)
    assert all(np.mean([each.low <= 0.65 <= each.high for each in found[size]]) > 0.93 for size in found)


def test_scores_without_noise_are_neither_shrunk_nor_hidden_however_few_the_people():
    found = scored(12, 1e-4, np.random.default_rng(0))
    assert found.within_site_auc.value == found.sensitivity.value == found.specificity.value == 0.65
