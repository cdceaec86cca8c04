"""The order of the largest edges, which lets a dense model be drawn."""

import numpy as np
import pytest
from nilearn.connectome import sym_matrix_to_vec

from federated import MultisiteSVCCV
from federated.report import figures
from federated.simulation import simulate

STUDY = simulate(regions=36, sites=3, subjects=90, effect=0.1)


def fitted(coupling, lam=1e-5):
    strengths = {"lam": lam, "gamma": 0.1} | ({"mu": 1} if coupling == "shared" else {})
    search = MultisiteSVCCV(coupling=coupling, atlas=STUDY.centres, cv=2, **strengths)
    return search.fit(STUDY.features, STUDY.labels, STUDY.sites)


@pytest.mark.parametrize("lam", [1e-5, 0.03])
@pytest.mark.parametrize("coupling", ["multitask", "pooled", "shared"])
def test_the_order_and_signs_are_those_of_the_weights(coupling, lam):
    search = fitted(coupling, lam)
    model, mean = search.results_["model"], search.coef_.mean(axis=0)
    sizes = np.linalg.norm(search.coef_, axis=0) if coupling == "multitask" else np.abs(mean)
    assert 0 < len(model["largest"]) == min(500, np.count_nonzero(sizes))
    np.testing.assert_allclose(sizes[model["largest"]], np.sort(sizes)[::-1][: len(model["largest"])])
    assert model["signs"] == (None if coupling == "multitask" else np.sign(mean[model["largest"]]).tolist())


def test_separate_models_tell_no_sizes():
    model = fitted("separate").results_["model"]
    assert model["selected"] and (model["largest"], model["signs"]) == ([], None)


def test_a_dense_model_is_pictured_by_its_largest_tenth():
    search = fitted("shared")
    mean, results = search.coef_.mean(axis=0), search.results_
    largest = np.argsort(-np.abs(mean))[:63]
    results["atlas"]["networks"] = ["all"] * 36
    matrix = figures.plot_support(results).axes[0].images[0].get_array()
    assert set(np.flatnonzero(sym_matrix_to_vec(matrix, discard_diagonal=True))) == set(largest)
    for axes, sign in zip(figures.plot_brain(results).axes, (1, -1), strict=True):
        edges = largest[np.sign(mean[largest]) == sign]
        assert f": {len(edges)} edges" in axes.texts[0].get_text()
        # From the side, the lines join the regions of that sign's twelve largest.
        ends = np.transpose(np.tril_indices(36, -1))[edges[:12]]
        expected, drawn = (
            np.array(results["atlas"]["centres"])[ends][..., 1:],
            axes.collections[0].get_segments(),
        )
        np.testing.assert_allclose(np.diff(drawn, axis=1), np.diff(expected, axis=1), atol=1e-9)
