import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from sklearn.covariance import EmpiricalCovariance

from federated.data.connectomes.connectivity import flat_regions, from_correlations, from_series
from tests.site_files import edges, pearson, series


def ours(values, measure):
    return from_series([values], flat_regions(values), measure).edges


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def nilearns(values, kind, estimator=None):
    measure = ConnectivityMeasure(estimator, kind=kind, vectorize=True, discard_diagonal=True)
    return measure.fit_transform([standardised(values)])[0]


@pytest.mark.parametrize("seed", range(12))
def test_every_measure_agrees_with_nilearn_whatever_the_scale(seed):
    rng = np.random.default_rng(seed)
    volumes, regions = rng.integers(30, 200), rng.integers(3, 150)
    values = series(seed, volumes, regions) * 10 ** rng.uniform(-3, 3, regions) + rng.uniform(0, 1e4, regions)
    r = nilearns(values, "correlation", EmpiricalCovariance())
    np.testing.assert_allclose(ours(values, "correlation"), r, atol=1e-5)
    np.testing.assert_allclose(ours(values, "fisher_z"), np.arctanh(r), atol=1e-5)
    np.testing.assert_allclose(
        ours(values, "partial_correlation"), nilearns(values, "partial correlation"), atol=1e-5
    )


@pytest.mark.parametrize("measure", ["correlation", "fisher_z", "partial_correlation"])
@pytest.mark.parametrize("value", [0.0, 731.1, np.nan, np.inf])
def test_a_flat_region_has_zero_edges_and_changes_no_other(measure, value):
    values = series(1)
    values[:, 2] = value
    touches = edges(np.add.outer(*[np.arange(6) == 2] * 2))
    found = ours(values, measure)
    assert not found[touches].any()
    np.testing.assert_allclose(found[~touches], ours(np.delete(values, 2, axis=1), measure), atol=1e-6)


@pytest.mark.parametrize("measure", ["fisher_z", "partial_correlation"])
def test_identical_regions_stay_finite(measure):
    found = ours(series(2)[:, [0, 0, 1, 2]], measure)
    assert np.isfinite(found).all()
    assert found.argmax() == 0


def test_runs_are_weighted_by_length_and_their_offsets_do_not_correlate():
    short, long = series(3, 40), 5 * series(4, 120) + 1000
    found = from_series([short, long], np.zeros(6, bool), "correlation").edges
    np.testing.assert_allclose(found, (pearson(short) + 3 * pearson(long)) / 4, atol=1e-6)


def test_a_singular_rounded_matrix_has_partial_correlations():
    exact = np.corrcoef(series(5, 30, 60).T)
    stored = exact.round(4) - np.eye(60)
    assert np.linalg.eigvalsh(stored + np.eye(60))[0] < 0
    precision = np.linalg.inv(0.9 * exact + 0.1 * np.eye(60))
    expected = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    found = from_correlations([stored], np.zeros(60, bool), "partial_correlation").edges
    np.testing.assert_allclose(found, edges(expected), atol=1e-3)
