"""A search's thresholds and probabilities, judged on subjects whom it never saw."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_curve

from federated import MultisiteSVC, MultisiteSVCCV, predict_study, run_study
from federated.simulation import simulate
from federated.validation.calibration import likeliest_slope, slope_sums
from federated.validation.plan import Plan
from tests.cohorts import MODEL, cohort, run, setups


def subjects(seed, count, share, features=40):
    """Three sites with their own offsets. The classes are 2 standard deviations apart."""
    rng = np.random.default_rng(seed)
    sites, y = np.arange(count) % 3, np.arange(count) < share * count
    return (
        rng.normal(size=(count, features)) + 0.3 * sites[:, None] + y[:, None] * 2 / features**0.5,
        y,
        sites,
    )


def shortfall(y, decisions):
    false, true, _ = roc_curve(y, decisions)
    return (1 + np.max(true - false)) / 2 - balanced_accuracy_score(y, decisions > 0)


def test_the_default_search_calls_cases_as_well_as_it_ranks_them():
    study = simulate(regions=30, sites=4, subjects=800, effect=0.08, seed=1)
    X, y, sites = study.features, study.labels, study.sites
    search = MultisiteSVCCV().fit(X[::2], y[::2], sites[::2])
    assert recall_score(y[1::2], search.predict(X[1::2], sites[1::2]), average=None).min() > 0.8


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
@pytest.mark.parametrize("coupling", ["multitask", "separate", "pooled", "shared"])
def test_weights_too_small_for_the_intercept_still_get_nearly_the_best_threshold(
    coupling, share, own_weights
):
    search = MultisiteSVCCV(coupling=coupling, loss="squared_hinge", lam=1e-4, gamma=30, mu=30)
    X, y, sites = subjects(1, 6000, share)
    decisions = search.fit(*subjects(0, 600, share)).decision_function(X, sites)
    assert shortfall(y, decisions) < 0.03 and balanced_accuracy_score(y, decisions > 0) > 0.6
    rows = np.searchsorted(search.sites_, sites)
    np.testing.assert_allclose(
        decisions, np.vecdot(X, search.coef_[rows]) + search.intercept_[rows], atol=1e-6
    )
    if coupling == "pooled":
        assert len(set(search.intercept_)) == 1
    if coupling in ("pooled", "shared"):
        assert shortfall(y, search.decision_function(X, sites + 10)) < 0.03


def test_left_out_sites_are_called_at_the_other_sites_threshold():
    search = MultisiteSVCCV(coupling="shared", lam=1e-4, gamma=3, mu=30, leave_site_out=True, masked=True)
    rng, y = np.random.default_rng(0), np.arange(800) < 120
    X = rng.normal(size=(800, 10)) + 0.7 * y[:, None]
    found = search.fit(X, y, np.arange(800) % 4).results_["leave_site_out"]
    assert min(found["sensitivity"], found["specificity"]) > 0.75


def test_one_wild_value_does_not_move_a_threshold():
    X, y, sites = subjects(0, 600, 0.2)
    X[-1, 0] = -9999
    search = MultisiteSVCCV(loss="logistic", lam=1e-4, gamma=1, standardize=False).fit(X, y, sites)
    X, y, sites = subjects(1, 6000, 0.2)
    assert shortfall(y, search.decision_function(X, sites)) < 0.03


@pytest.mark.parametrize(
    "settings", [{"criterion": "accuracy"}, {"class_weight": {True: 2}}, {"fit_intercept": False}]
)
def test_a_threshold_that_the_user_has_decided_is_kept(settings):
    data, strengths = subjects(0, 150, 0.2), {"lam": 0.01, "gamma": 1}
    single = MultisiteSVC(**strengths, **{k: v for k, v in settings.items() if k != "criterion"}).fit(*data)
    search = MultisiteSVCCV(**strengths, **settings).fit(*data)
    np.testing.assert_allclose(search.intercept_, single.intercept_, atol=1e-6)


def test_thresholds_do_not_flatter_the_scores_of_noise():
    plan = Plan(lam=(0.01,), gamma=(1.0,), folds=3)
    found = [
        run(setups([cohort(seed, 20, 6, effect=0), cohort(99 + seed, 20, 6, effect=0)]), plan)
        for seed in range(60)
    ]
    assert np.mean([results["cross_validation"]["balanced_score"] for results in found]) < 0.52


def test_the_slope_is_that_of_logistic_regression():
    rng = np.random.default_rng(0)
    decisions = rng.standard_t(5, 20_000)
    is_case = rng.random(len(decisions)) < expit(1.7 * decisions)
    halves = (slope_sums(decisions[k::2], np.zeros(10_000), is_case[k::2]) for k in (0, 1))
    expected = LogisticRegression(C=1e9, fit_intercept=False).fit(decisions[:, None], is_case).coef_.item()
    assert likeliest_slope(sum(halves)) == pytest.approx(expected, rel=0.005)


def test_classes_that_separate_get_a_finite_slope():
    is_case = np.arange(20) < 10
    slope = likeliest_slope(slope_sums(2.0 * is_case - 1, np.zeros(20), is_case))
    assert expit(slope) == pytest.approx(10.5 / 11, abs=0.002)


@pytest.mark.parametrize("coupling", ["multitask", "pooled", "shared"])
@pytest.mark.parametrize(("share", "class_weight"), [(0.15, None), (0.15, "balanced"), (0.5, None)])
def test_probabilities_are_calibrated_however_strong_the_penalty(coupling, share, class_weight):
    search = MultisiteSVCCV(
        coupling=coupling, loss="logistic", class_weight=class_weight, lam=1e-4, gamma=3, mu=30
    ).fit(*subjects(0, 1200, share))
    X, y, sites = subjects(1, 9000, share)
    chances = search.predict_proba(X, sites)[:, 1]
    assert 0.8 < LogisticRegression(C=1e9).fit(logit(chances)[:, None], y).coef_.item() < 1.2
    assert chances.mean() == pytest.approx(share, abs=0.03)


def write_study(folder, name, X, y, sites, model):
    ids = pd.Index([f"{name}{row}" for row in range(len(y))], name="id")
    pd.DataFrame({"site": sites, "dx": y * 1}, ids).to_csv(folder / f"{name}-subjects.csv")
    pd.DataFrame(X, ids).add_prefix("x").to_csv(folder / f"{name}.csv")
    (folder / f"{name}.toml").write_text(
        f'engine = "local"\n[data]\nsubjects = "{name}-subjects.csv"\nid = "id"\nsite = "site"\n'
        f'label = "dx"\ncase = [1]\ncontrol = [0]\nkind = "features"\nfiles = "{name}.csv"\n[model]\n{model}'
    )
    return folder / f"{name}.toml"


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        ('coupling = "shared"\nloss = "logistic"\nlam = 1e-4\ngamma = 3\nmu = 30', 0),
        ('coupling = "shared"\nloss = "logistic"\nlam = 1e-4\ngamma = 3\nmu = 30', 10),
        ('classifier = "gp"', 0),
    ],
    ids=["own weights", "mean model", "gp"],
)
def test_a_saved_model_keeps_its_threshold_and_its_probabilities(tmp_path, model, offset):
    results = run_study(write_study(tmp_path, "a", *subjects(0, 450, 0.1, 6), model), out=tmp_path / "out")
    assert results["cross_validation"]["sensitivity"] > 0.65
    X, y, sites = subjects(1, 1500, 0.1, 6)
    rows, _ = predict_study(tmp_path / "out", write_study(tmp_path, "b", X, y, sites + offset, model))
    rows.sort(key=lambda row: int(row.id[1:]))
    assert recall_score(y, [row.prediction == "case" for row in rows], average=None).min() > 0.65
    chances = np.array([row.probability for row in rows])
    assert chances.mean() == pytest.approx(0.1, abs=0.04)
    within_sites = np.column_stack(
        [logit(chances), np.eye(3)[sites]]
    )  # the mean model knows no site's offset
    assert 0.7 < LogisticRegression(C=1e9).fit(within_sites, y).coef_[0, 0] < 1.4


def test_the_lead_over_the_covariates_is_paired():
    """The features are the covariates, so the two models are nearly one."""
    cohorts = [cohort(k, 90, 70, held_out=50, features=4) for k in range(3)]
    cohorts = [replace(own, covariates=own.features) for own in cohorts]
    results = run(setups(cohorts), Plan(lam=(1e-3,), gamma=(0.1,)), replace(MODEL, n_features=4))
    alone = results["confounds"]
    for own, other in (
        (results["estimate"], alone["estimate"]),
        (results["held_out"]["intervals"], alone["held_out"]),
    ):
        auc, lead = own["within_site_auc"], own["lead"]
        assert lead["value"] == pytest.approx(auc["value"] - other["within_site_auc"]["value"])
        assert lead["low"] < 0 < lead["high"] < lead["low"] + 0.5 * (auc["high"] - auc["low"])
