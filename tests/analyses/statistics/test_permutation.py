import itertools

import bct
import numpy as np
import pytest
from scipy import stats

from benchmarks.group_statistics import NULLS, null_study
from federated import edgewise_test
from federated.analyses.statistics.permutation import (
    Quantiser,
    Shuffler,
    largest_components,
    shuffles,
    skewed_p,
)
from federated.analyses.statistics.regression import Sample
from tests.analyses.statistics.pooled import fit, rows


@pytest.mark.parametrize("sites", [1, 3, 40, 41, 250])
def test_packed_terms_add_up_at_their_extremes(sites):
    steps = Quantiser(sites)
    terms = np.random.default_rng(0).normal(size=(sites, 4, 50)) / np.sqrt(sites)
    terms[:, :, :4] = np.array([[1, 1, -1, -1], [1, -1, 1, -1]]).repeat(2, axis=0) * 99
    total = sum(steps.pack((own / steps.size).astype(np.float32)).astype(np.int64) for own in terms)
    assert np.abs(total).max() < 2**31 / 1.001
    assert steps.unpack(total.astype(np.int32)) == pytest.approx(terms.clip(-12, 12).sum(axis=0), abs=0.1)


def test_groups_swap_whole_with_others_of_their_size_in_every_way():
    orders = shuffles(np.array([2, 1, 3, 2, 1]), 2_000, np.random.default_rng(0))
    found, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(found) == 2 * 6 * (2 * 2 * 2) and stats.chisquare(counts).pvalue > 0.001
    assert {tuple(sorted(order[:2])) for order in found} == {(0, 1), (6, 7)}
    assert {tuple(sorted(order[3:6])) for order in found} == {(3, 4, 5)}


def test_the_largest_component_is_bctpys():
    passes, (a, b) = (
        np.random.default_rng(0).random((20, 66)) < np.linspace(0, 0.2, 20)[:, None],
        np.tril_indices(12, -1),
    )
    for edges, size in zip(passes, largest_components(passes, 12), strict=True):
        graph = np.zeros((12, 12))
        graph[a[edges], b[edges]] = 1
        labels = bct.get_components(graph + graph.T)[0]
        assert size == np.bincount(labels[a[edges]], minlength=1).max()


def test_the_network_based_statistic_is_bctpys():
    X, y, _, _ = rows(seed=3, sizes=[40], columns=28)
    matrices = np.zeros((8, 8, 40))
    matrices[np.tril_indices(8, -1)] = X.T
    matrices += matrices.swapaxes(0, 1)
    p, labels, _ = bct.nbs_bct(matrices[..., y == 1], matrices[..., y == 0], 1.7, k=400, seed=0)
    found, labels = edgewise_test(X, y, permutations=5_000, threshold=1.7), labels[np.tril_indices(8, -1)]
    assert len(found.components) == len(p) and 0.02 < min(p) < 0.9
    for each in found.components:
        label = labels[each.edges[0]]
        assert each.edges.tolist() == np.flatnonzero(labels == label).tolist()
        assert each.p == pytest.approx(p[int(label) - 1], abs=0.06)


@pytest.mark.parametrize("masked", [False, True])
def test_family_wise_p_is_that_of_every_shuffle_within_sites(masked):
    """So few subjects that ties are common, and the covariate explains much by chance."""
    rng, sites, y = np.random.default_rng(0), np.repeat([0, 1, 2], [3, 3, 4]), np.tile([0, 1], 5)
    age = rng.normal(size=10) + y
    X = rng.normal(size=(10, 4)) + np.outer(y, [0, 1, 2, 4]) + age[:, None]
    nuisance = np.column_stack([age, np.eye(3)[sites]])
    away = np.eye(10) - nuisance @ np.linalg.pinv(nuisance)
    within = (itertools.permutations(np.flatnonzero(sites == k)) for k in range(3))
    tested = (away @ y)[[np.concatenate(order) for order in itertools.product(*within)]] @ away
    r = np.abs(tested @ X) / np.outer(np.linalg.norm(tested, axis=1), np.linalg.norm(away @ X, axis=0))
    exact = (r.max(axis=1)[:, None] >= r[0] - 1e-9).mean(axis=0)
    found = edgewise_test(X, y, sites, age, permutations=9_999, masked=masked)
    assert found.t[0] == pytest.approx(fit(X[:, 0], y, sites, age).tvalues[0])
    assert (np.abs(found.p_fwe - exact) < 4 * np.sqrt(exact * (1 - exact) / 9_999) + 0.002).all()


def test_masks_change_no_permutation_and_the_seed_does():
    X, y, sites, covariates = rows()
    plain, masked, other = (
        edgewise_test(X, y, sites, covariates, permutations=201, **settings).p_fwe
        for settings in ({}, {"masked": True}, {"random_state": 1})
    )
    assert plain.tolist() == masked.tolist() != other.tolist() and plain.min() == 1 / 202


def test_permutations_confirm_true_discoveries_and_not_those_of_outliers():
    rng, y = np.random.default_rng(0), np.arange(150) < 12
    X = rng.normal(size=(150, 2_000))
    normal = edgewise_test(X + 1.5 * np.outer(y, np.arange(2_000) < 40), y, permutations=500)
    assert normal.passes[:40].sum() > 35 and normal.q_permuted == pytest.approx(normal.q, abs=0.03)
    skewed = edgewise_test(np.exp(1.5 * X), y, permutations=500)
    assert (skewed.q <= 0.05).sum() >= 3 and not skewed.passes.any()


@pytest.mark.parametrize("masked", [False, True])
def test_without_permutations_skewed_features_give_no_false_discoveries(masked):
    rng, y, sites = np.random.default_rng(0), np.arange(150) < 12, np.arange(150) % 3
    X = rng.normal(size=(150, 2_000))
    normal = edgewise_test(X + 1.5 * np.outer(y, np.arange(2_000) < 40), y, sites, masked=masked)
    assert normal.passes[:40].sum() > 35 and normal.q_permuted == pytest.approx(normal.q, abs=0.03)
    skewed = edgewise_test(np.exp(1.5 * X), y, sites, masked=masked)
    assert (skewed.q <= 0.05).sum() >= 3 and not skewed.passes.any()


def test_without_permutations_a_quiet_site_of_controls_gives_no_false_discoveries():
    """It lowers the pooled variance, and adds nothing to the estimate."""
    sites, y = np.arange(200) // 100, np.arange(200) < 50
    X = np.random.default_rng(0).normal(size=(200, 2_000)) * np.where(sites, 0.25, 1)[:, None]
    found = edgewise_test(X, y, sites)
    assert (found.q <= 0.05).sum() >= 3 and not found.passes.any()
    assert edgewise_test(X + np.outer(y, np.arange(2_000) < 40), y, sites).passes[:40].sum() > 32


@pytest.mark.parametrize("size", [1, 2])
def test_the_third_moment_is_that_of_every_order_of_the_groups(size):
    rng = np.random.default_rng(0)
    values, y = rng.exponential(size=(6 * size, 3)), rng.exponential(size=6).repeat(size)
    sample = Sample(values, y[:, None], np.arange(6).repeat(size))
    sums = np.array(list(itertools.permutations(y[::size] - y.mean()))).repeat(size, axis=1) @ values
    found = Shuffler(sample, np.zeros((3, 1)), np.ones(1)).third_moments()
    assert found == pytest.approx((sums**3).mean(axis=0), rel=1e-4)


@pytest.mark.parametrize("skewness", [0, 0.1, -0.3])
def test_skewed_p_has_both_tails_of_the_gamma_distribution(skewness):
    z, gamma = np.linspace(0, 4.5, 10), stats.pearson3(skewness)
    assert skewed_p(z, np.full(10, skewness)) == pytest.approx(gamma.sf(z) + gamma.cdf(-z), rel=0.05)


@pytest.mark.parametrize("null", NULLS.values(), ids=NULLS)
def test_p_values_are_uniform_on_null_data(null):
    """Error rates need hundreds of studies, which the benchmark has. Whole distributions need few."""
    studies = [edgewise_test(**null_study(seed, regions=20, **null), permutations=99) for seed in range(15)]
    p = np.concatenate([each.p for each in studies])
    assert 0.03 < np.mean(p <= 0.05) < 0.07 and np.mean(p <= 0.005) < 0.012
    assert stats.kstest([each.p_fwe.min() for each in studies], "uniform").pvalue > 0.005
