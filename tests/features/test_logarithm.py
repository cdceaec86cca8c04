import numpy as np
import pytest
from scipy.linalg import logm

from federated import InputError, matrix_logarithm
from federated.data.connectomes.connectivity import flat_regions, from_correlations, from_series
from tests.site_files import edges, series


def plain(correlations):
    return edges(logm(0.9 * correlations + 0.1 * np.eye(len(correlations))).real)


@pytest.mark.parametrize("seed", range(6))
def test_series_stored_matrices_and_rows_all_give_scipys_logarithm(seed):
    rng = np.random.default_rng(seed)
    volumes, regions = rng.integers(30, 120), rng.integers(3, 90)
    values = series(seed, volumes, regions) * 10 ** rng.uniform(-3, 3, regions) + rng.uniform(0, 1e4, regions)
    correlations, flat = np.corrcoef(values.T), np.zeros(regions, bool)
    for found in (
        from_series([values], flat, "logarithm").edges,
        from_correlations([correlations - np.eye(regions)], flat, "logarithm").edges,
        matrix_logarithm([edges(correlations)])[0],
    ):
        np.testing.assert_allclose(found, plain(correlations), atol=3e-5)


def test_a_rounded_or_thresholded_matrix_has_a_logarithm():
    exact = np.corrcoef(series(5, 30, 60).T)
    thresholded = np.where(np.abs(exact) > 0.3, exact, 0)
    assert np.linalg.eigvalsh(exact.round(4))[0] < 0 and np.linalg.eigvalsh(thresholded)[0] < -0.12
    found = matrix_logarithm([edges(exact.round(4)), edges(thresholded)])
    np.testing.assert_allclose(found[0], plain(exact), atol=2e-3)
    spectrum, vectors = np.linalg.eigh(thresholded)
    np.testing.assert_allclose(found[1], plain((vectors * spectrum.clip(0)) @ vectors.T), atol=3e-5)


def test_a_flat_region_has_zero_edges_and_changes_no_other():
    values = series(1)
    values[:, 2] = 7.0
    flat = flat_regions(values)
    touches = edges(np.add.outer(flat, flat))
    rows = [from_series([values], flat, "correlation").edges]
    for found in (from_series([values], flat, "logarithm").edges, matrix_logarithm(rows)[0]):
        assert not found[touches].any()
        np.testing.assert_allclose(found[~touches], plain(np.corrcoef(values[:, ~flat].T)), atol=1e-5)


@pytest.mark.parametrize("X", [[0.1, 0.2, 0.3], [[0.1, 0.2]], [[0.1, 1.5, 0]], [[0.1, np.nan, 0]], [["a"]]])
def test_what_is_not_a_row_of_correlations_is_refused(X):
    with pytest.raises(InputError, match="taken of correlations"):
        matrix_logarithm(X)
