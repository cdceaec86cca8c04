"""Permutations, refits, left-out sites, the baseline from covariates, and grids that follow the data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest
from sklearn.metrics import roc_auc_score

from federated import MultisiteSVC, MultisiteSVCCV
from federated.analyses.linear.objective.couplings import PAPER_GRID
from federated.engines.local import LocalEngine
from federated.errors import InputError
from federated.simulation import simulate
from federated.validation.plan import Plan
from federated.validation.site.draws import shuffled, stratified_folds
from tests.cohorts import MODEL, cohort, run, setups
from tests.validation.test_selection import within_site_auc

SHARED = {"coupling": "shared", "lam": 0.01, "gamma": 0.1, "mu": 1.0}


def rows(effect=0.8, seed=0, sites=3, each=20):
    cohorts = [cohort([seed, k], each, each, effect=effect) for k in range(sites)]
    X, y = (np.concatenate([getattr(c, name) for c in cohorts]) for name in ("features", "labels"))
    return X, y, np.repeat(np.arange(sites), 2 * each)


@pytest.mark.parametrize("seed", range(10))
def test_shuffles_keep_each_folds_classes_and_each_groups_make_up(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(40, size=90)
    is_case = rng.random(40)[groups] + 0.2 * rng.random(90) > 0.6
    folds = stratified_folds(is_case, groups, 3, rng)

    def make_up(labels):
        members = (groups == group for group in np.unique(groups))
        return sorted((folds[m][0], m.sum(), labels[m].sum()) for m in members)

    labels = shuffled(is_case, groups, folds, rng)
    assert make_up(labels) == make_up(is_case) and (labels != is_case).any()


def test_the_null_is_the_winner_of_a_whole_search_on_each_shuffle():
    plan = Plan(lam=(0.1, 0.01), gamma=(0.1,), folds=3, permutations=19)
    engine = LocalEngine(setups([cohort(k, 20, 18, effect=1.2) for k in range(3)]))
    results = run(None, plan, engine=lambda _: engine)
    test, searches = results["permutation_test"], [site.evaluation.search for site in engine.sites]
    null = [within_site_auc([search.shuffled[b] for search in searches]).max() for b in range(19)]
    np.testing.assert_allclose(test["null"], sorted(null), atol=6e-4)
    assert test["p"] == 1 / 20 and 0.45 < np.mean(null) < 0.6
    plain = run(setups([cohort(k, 20, 18, effect=1.2) for k in range(3)]), replace(plan, permutations=0))
    assert plain["estimate"] == results["estimate"]


def test_p_values_are_uniform_without_an_effect():
    search = MultisiteSVCCV(lam=[0.05, 0.01], gamma=1.0, cv=2, permutations=9, tol=0.1, combat=True)
    p = [search.fit(*rows(0, seed, sites=2, each=10)).p_value_ for seed in range(25)]
    smoothed = p - np.random.default_rng(0).random(len(p)) / 10
    assert kstest(smoothed, "uniform").pvalue > 0.05


def test_planted_features_are_the_most_often_selected():
    search = MultisiteSVCCV(lam=0.4, gamma=0.1, cv=2, refits=30).fit(*rows(1.5, each=30))
    frequency = search.selection_frequency_
    assert frequency[:3].min() > 0.9 > 0.6 > frequency[3:].max()


@pytest.mark.parametrize("options", [SHARED, SHARED | {"combat": True}, SHARED | {"coupling": "pooled"}])
def test_a_left_out_site_is_scored_as_by_a_model_that_never_met_it(options):
    X, y, sites = rows(sites=4)
    X += sites[:, None] * 0.3
    search = MultisiteSVCCV(**options, cv=2, leave_site_out=True, masked=True).fit(X, y, sites)
    for site, figures in enumerate(search.results_["sites"]):
        own = sites == site
        others = MultisiteSVC(**options).fit(X[~own], y[~own], sites[~own])
        expected = roc_auc_score(y[own], others.decision_function(X[own], sites[own]))
        assert figures["leave_site_out"]["within_site_auc"] == pytest.approx(expected, abs=0.02)
    overall = search.results_["leave_site_out"]
    assert overall["subjects"] == len(y) and overall["intervals"]["within_site_auc"]["low"] > 0.6


def test_a_left_out_sites_labels_and_rows_do_not_reach_its_model():
    X, y, sites = rows()

    def left_out_auc(labels):
        search = MultisiteSVCCV(**SHARED, cv=2, leave_site_out=True).fit(X, labels, sites)
        return search.results_["sites"][0]["leave_site_out"]["within_site_auc"]

    assert left_out_auc(y) + left_out_auc(np.where(sites == 0, -y, y)) == pytest.approx(1, abs=1e-12)


def test_only_models_with_a_mean_go_to_a_new_site():
    X, y, sites = rows()
    with pytest.raises(InputError, match='"shared" or "pooled"'):
        MultisiteSVCCV(lam=0.01, gamma=0.1, leave_site_out=True).fit(X, y, sites)
    with pytest.raises(InputError, match='"shared" or "pooled"'):
        MultisiteSVC().fit(X, y, sites).predict(X[:1], sites=[7])
    model = MultisiteSVC(**SHARED, loss="logistic").fit(X, y, sites)
    expected = X[:2] @ model.coef_.mean(axis=0) + model.intercept_.mean()
    np.testing.assert_allclose(model.decision_function(X[:2], sites=[7, 8]), expected)
    np.testing.assert_allclose(model.predict_proba(X[:2], sites=[7, 8])[:, 1], 1 / (1 + np.exp(-expected)))
    assert not hasattr(MultisiteSVC(), "predict_proba")


@pytest.mark.parametrize("coupling", ["multitask", "shared"])
def test_a_confound_shows_in_the_baseline_and_goes_when_it_is_removed(coupling):
    X, y, sites = rows(effect=0, each=40)
    rng = np.random.default_rng(1)
    motion = 0.2 + 0.05 * (y * 0.7 + rng.normal(size=len(y)))
    X[:, :5] += 30 * motion[:, None]
    covariates = np.column_stack([motion, rng.uniform(8, 40, len(y))])
    search = MultisiteSVCCV(**SHARED | {"coupling": coupling}, cv=3)
    alone = search.fit(X, y, sites, covariates=covariates).results_["confounds"]["estimate"]
    expected = np.mean([roc_auc_score(y[sites == k], motion[sites == k]) for k in range(3)])
    assert alone["within_site_auc"]["value"] == pytest.approx(expected, abs=0.04)
    assert search.auc_ > 0.7
    assert search.set_params(remove_covariates=True).fit(X, y, sites, covariates=covariates).auc_ < 0.6
    assert search.set_params(remove_covariates=False).fit(X, y, sites).results_["confounds"] is None


def test_covariates_in_another_order_or_unit_and_misspelt_sites_are_refused():
    X, y, sites = rows()
    sites = np.array(["north", "south", "west"])[sites]
    covariates = np.random.default_rng(0).normal([30, 0.2], [6, 0.05], (len(y), 2))
    model = MultisiteSVC(**SHARED, remove_covariates=True).fit(X, y, sites, covariates)
    assert model.score(X, y, sites=sites, covariates=covariates + np.array([20, 0.2])) > 0.6
    for wrong, which in ((covariates[:, ::-1], 2), (covariates * [12, 1], 1)):
        with pytest.raises(InputError, match=f"Covariate {which} .* order and units"):
            model.predict(X, sites, wrong)
    with pytest.raises(InputError, match="'NORTH' did not train, but 'north' did"):
        model.predict(X, np.char.upper(sites), covariates)


def test_the_baseline_is_scored_on_the_held_out_set_too():
    cohorts = [cohort(k, 30, 30, held_out=20) for k in range(2)]
    cohorts = [replace(c, covariates=c.labels[:, None] + 0.1 * c.features[:, 5:6]) for c in cohorts]
    results = run(setups(cohorts), Plan((0.01,), (0.1,), folds=0), MODEL)
    assert results["confounds"]["held_out"]["within_site_auc"]["value"] == 1
    assert results["held_out"]["within_site_auc"] < 0.95


@pytest.mark.parametrize(("penalty", "degree"), [("elastic_net", 2), ("fused_lasso", 1)])
def test_the_default_grid_follows_the_size_of_the_features(penalty, degree):
    study = simulate(regions=8, sites=2, subjects=40, effect=0.3)
    search = MultisiteSVCCV(penalty=penalty, atlas=study.centres, lam=0.01, cv=2)
    usual = search.fit(study.features, study.labels, study.sites).cv_results_
    assert tuple(usual["gamma"]) == PAPER_GRID
    standard = study.features * (0.2 / study.features.std(axis=0).mean())
    small, large = (
        search.set_params(lam=0.01 * size).fit(size * standard, study.labels, study.sites).cv_results_
        for size in (2.0**-10, 2.0**10)
    )
    np.testing.assert_array_equal(large["gamma"], usual["gamma"] * 2.0 ** (10 * degree))
    np.testing.assert_allclose(large["within_site_auc"], small["within_site_auc"], atol=0.03)


@pytest.mark.parametrize("regions", [12, 48])
def test_the_recommended_grid_runs_from_dense_to_sparse_for_any_number_of_features(regions):
    study = simulate(regions=regions, sites=3, subjects=120, effect=0.05)
    search = MultisiteSVCCV(coupling="shared", loss="squared_hinge", class_weight="balanced", cv=2)
    points = search.fit(study.features, study.labels, study.sites).results_["search"]["cells"]
    selected = [point["sparsity"] for point in points]
    assert 0 < min(filter(None, selected)) < 0.3 and max(selected) > 0.9


def test_a_winner_on_the_grids_edge_is_named():
    search = MultisiteSVCCV(lam=[0.1, 5, 10], gamma=[0.1, 0.2], cv=2).fit(*rows())
    assert search.results_["search"]["on_edge"] == {"lam": "least"}
    search = search.set_params(lam=[1e-4, 0.3, 10], gamma=1e-3).fit(*rows(1.2))
    assert search.lam_ == 0.3 and not search.results_["search"]["on_edge"]
