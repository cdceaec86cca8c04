import tracemalloc

import numpy as np
import pytest

from federated.analyses.linear.kernels.decisions import decisions


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F"), ("i2", "C")])
def test_each_row_gets_its_own_sites_weights_without_a_large_copy(dtype, order):
    rng = np.random.default_rng(0)
    features = (10 * rng.normal(size=(20_000, 300))).astype(dtype, order=order)
    weights, intercepts, site = rng.normal(size=(3, 300)), rng.normal(size=3), rng.integers(3, size=20_000)
    decisions(features[:1], weights, intercepts, site[:1])  # compiles
    tracemalloc.start()
    found = decisions(features, weights, intercepts, site)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(
        found, (features @ weights.T + intercepts)[np.arange(len(site)), site], atol=1e-9
    )
    assert peak < features.nbytes / 3


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_shows_even_under_a_zero_weight(value):
    found = decisions(np.array([[1, value], [1, 2]]), np.array([[1.0, 0]]), np.zeros(1), np.zeros(2, np.intp))
    assert np.isfinite(found).tolist() == [False, True]
