import numpy as np
import pytest

from federated.features import scaling
from federated.simulation import simulate


def is_mixed(features):
    freedom = len(features) - 1
    return scaling.are_mixed(np.sqrt(scaling.squares(features) / freedom), freedom)


@pytest.mark.parametrize("seed", range(5))
def test_squares_are_the_variance_whatever_the_unit_offset_and_wild_cells(seed):
    rng = np.random.default_rng(seed)
    plain, unit = rng.normal(size=(200, 30)), 10.0 ** rng.integers(-9, 9, 30)
    features = (plain + 1e4) * unit
    np.testing.assert_allclose(scaling.squares(features), 200 * plain.var(axis=0) * unit**2, rtol=1e-6)
    features[:3, 7] = 0
    assert np.argwhere(scaling.wild(features)).tolist() == [[0, 7], [1, 7], [2, 7]]
    assert scaling.squares(features)[7] == pytest.approx(197 * plain[3:, 7].var() * unit[7] ** 2, rel=0.01)


def test_columns_of_mostly_zeros_or_of_two_clusters_have_no_wild_cell():
    rng = np.random.default_rng(0)
    shares = np.array([0.004, 0.02, 0.052, 0.5])
    features = (rng.random((1000, 4)) < shares) * rng.uniform(1, 1000, (1000, 4))
    assert not scaling.wild(
        np.column_stack([features, (features[:, 3] > 0) * rng.normal(1000, 1, 1000)])
    ).any()


def test_a_column_in_which_few_differ_adds_nothing():
    features = np.zeros((20, 3))
    features[:2, 0], features[:3, 1], features[:, 2] = 7, 7, 0.1 * 3
    features[::2, 2] = 0.3  # the same but for rounding
    assert (scaling.squares(features, least=3) > 0).tolist() == [False, True, False]


@pytest.mark.parametrize("subjects", [12, 30, 400])
def test_correlations_are_in_one_unit_until_another_column_joins_them(subjects):
    features = simulate(regions=20, sites=1, subjects=subjects, effect=0.3, seed=subjects).features.copy()
    assert not is_mixed(features)
    for unit in (1e-4, 1e5):
        assert is_mixed(np.column_stack([features, unit * features[::-1, 0]]))
    usual, features[0, 0] = scaling.mean_squares(features), 9999
    assert not is_mixed(features) and scaling.mean_squares(features) == pytest.approx(usual, rel=0.01)


def test_only_wild_cells_of_training_rows_are_drawn_in():
    features, trains = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) > 0
    assert scaling.tamed(features, trains, np.ones(2)) is features
    features[:2, 1] = -9999
    tamed = scaling.tamed(features, trains, np.ones(2))
    assert np.argwhere(tamed != features).tolist() == [[1, 1]] and -6 < tamed[1, 1] < -4
