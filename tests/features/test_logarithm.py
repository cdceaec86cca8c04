from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import logm

from federated import InputError, MultisiteSVC, matrix_logarithm, predict_study, run_study
from federated.analyses.linear.site.weights import SiteModel
from federated.cli import main
from federated.data.connectomes import connectivity
from federated.data.connectomes.connectivity import flat_regions, from_correlations, from_series
from federated.features.edges import unfold
from federated.simulation import simulate
from tests.site_files import edges, series


def plain(correlations):
    shrinkage = np.clip(len(correlations) / 1000, 0.05, 0.2)
    entries = edges(logm((1 - shrinkage) * correlations + shrinkage * np.eye(len(correlations))).real)
    return entries * np.sqrt(len(correlations) / 2 / (1 + entries @ entries))


@pytest.mark.parametrize("seed", range(6))
def test_series_stored_matrices_and_rows_all_give_scipys_logarithm(seed):
    rng = np.random.default_rng(seed)
    volumes, regions = rng.integers(30, 120), rng.integers(3, 90) if seed else 210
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


def test_a_short_scan_and_a_long_one_give_features_of_one_length():
    rows = [edges(np.corrcoef(series(2, volumes, 100).T)) for volumes in (60, 600)]
    np.testing.assert_allclose(np.linalg.norm(matrix_logarithm(rows), axis=1), 50**0.5, rtol=0.08)


def test_a_single_edge_keeps_its_size():
    found = matrix_logarithm(np.linspace(-1, 1, 21)[:, None])[:, 0]
    assert np.diff(found).min() > 0.03


@pytest.mark.parametrize("X", [[0.1, 0.2, 0.3], [[0.1, 0.2]], [[0.1, 1.5, 0]], [[0.1, np.nan, 0]], [["a"]]])
def test_what_is_not_a_row_of_correlations_is_refused(X):
    with pytest.raises(InputError, match="taken of correlations"):
        matrix_logarithm(X)


def test_an_estimator_takes_it_to_fit_and_to_predict():
    data = simulate(regions=8, sites=2, subjects=40)
    logarithms = np.array([plain(unfold(np.append(row, np.ones(8)))) for row in data.features])
    model = MultisiteSVC(logarithm=True, tol=1e-7).fit(data.features, data.labels, data.sites)
    by_hand = MultisiteSVC(tol=1e-7).fit(logarithms, data.labels, data.sites)
    expected = by_hand.decision_function(logarithms, data.sites)
    np.testing.assert_allclose(model.decision_function(data.features, data.sites), expected, atol=1e-2)
    with pytest.raises(InputError, match="Turn tangent or logarithm off"):
        model.set_params(tangent=True).fit(data.features, data.labels, data.sites)


def test_a_study_caches_it_and_its_model_predicts_from_a_file_that_does_not_name_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    main(["simulate", ".", "--regions=8", "--sites=2", "--subjects=40"])
    data = Path("study.toml").read_text().split("[model]")[0]
    Path("plain.toml").write_text(data)
    model = "[model]\nlam = 0.01\ngamma = 0.1\n[validation]\nfolds = 0\n"
    Path("study.toml").write_text(f"{data}[features]\nlogarithm = true\n{model}")
    assert main(["check", "study.toml"]) == 0
    monkeypatch.delattr(connectivity, "shrunk_logarithm")
    assert run_study("study.toml", engine="local")["cohort"]["measure"] == "logarithm"
    first = predict_study("results", "plain.toml").rows[0]
    saved = SiteModel.load(next(Path("results/sites").glob(f"{first.site}*/weights-*.npz")))
    expected = plain(np.load(f"matrices/{first.id}.npy").astype(float)) @ saved.weights + saved.intercept
    assert saved.weights.any() and first.decision == pytest.approx(expected, abs=1e-4)

    Path("study.toml").write_text(f'{data}connectivity = "fisher_z"\n[features]\nlogarithm = true\n')
    with pytest.raises(InputError, match="logarithm is taken of correlations"):
        run_study("study.toml", engine="local")
