import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from federated import MultisiteSVC
from federated.errors import InputError
from federated.simulation import simulate


@pytest.fixture(scope="module")
def data():
    return simulate(regions=64, sites=4, subjects=400, seed=1)


def test_connectomes_are_correlations_with_spatial_and_network_structure(data):
    a, b = np.tril_indices(64, -1)
    matrix = np.zeros((64, 64))
    matrix[a, b] = data.features[0]
    assert np.linalg.eigvalsh(matrix + matrix.T + np.eye(64)).min() > 0
    mean, near = data.features.mean(axis=0), np.linalg.norm(data.centres[a] - data.centres[b], axis=1) < 20
    same = data.networks[a] == data.networks[b]
    assert mean[near & ~same].mean() > mean[~near & ~same].mean() + 0.1
    assert mean[~near & same].mean() > mean[~near & ~same].mean() + 0.1


def test_sites_differ_but_share_the_planted_edges(data):
    members = [data.sites == site for site in np.unique(data.sites)]
    assert len({rows.sum() for rows in members}) == 4
    assert np.ptp([data.labels[rows].mean() for rows in members]) > 0.05
    assert np.ptp([data.features[rows].mean() for rows in members]) > 0.01
    for rows in members:
        cases, controls = (data.features[rows & (data.labels == label)].mean(axis=0) for label in (1, 0))
        assert ((cases - controls) * data.planted)[data.planted != 0].mean() > 0.06


def test_a_fit_finds_the_planted_edges(data):
    model = MultisiteSVC(penalty="graphnet", atlas=data.centres, lam=2**-5, gamma=2**-5)
    model.fit(data.features, data.labels, sites=data.sites)
    assert roc_auc_score(data.planted != 0, np.linalg.norm(model.coef_, axis=0)) > 0.9


def test_the_seed_decides_everything():
    first, again, other = (simulate(regions=8, sites=2, subjects=30, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.features, again.features)
    assert not np.array_equal(first.features, other.features)


def test_too_few_subjects_are_refused():
    with pytest.raises(InputError, match="12 subjects per site"):
        simulate(sites=7, subjects=20)


def test_the_number_of_regions_may_come_from_numpy():
    assert simulate(regions=np.int64(8), sites=2, subjects=30).features.shape == (30, 28)
