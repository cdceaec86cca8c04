"""The scores of a number, and the estimators that predict one."""

import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from federated import InputError, MultisiteRegressor, MultisiteRegressorCV, MultisiteSVC
from federated.outcomes import Continuous
from federated.outcomes.outcome import Predictions
from federated.validation.site.draws import stratified_folds
from tests.outcomes.studies import about_site_means, scores

DATA = scores()
GRID = {"lam": [0.003, 0.03], "gamma": [0.01, 1], "cv": 3}


@parametrize_with_checks([MultisiteRegressor(), MultisiteRegressorCV(lam=[0.1, 0.01], gamma=0.1, cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def predictions(rng, subjects, offset=0.0, models=1):
    signal = rng.normal(size=subjects)
    decisions = offset + 0.7 * signal + 0.3 * rng.normal(size=(models, subjects))
    targets = offset + signal + rng.normal(size=subjects)
    return Predictions(decisions, targets, np.arange(subjects), rng.integers(3, size=subjects))


def test_sums_over_sites_give_the_scores_of_the_pooled_rows():
    rng, outcome = np.random.default_rng(0), Continuous(deviation=15)
    parts = [
        predictions(rng, subjects, offset, models=2) for subjects, offset in ((30, 0), (50, 40), (9, -7))
    ]
    draws = [rng.integers(3, size=(len(part.folds), 4), dtype=np.uint8) for part in parts]
    sums = [sum(each) for each in zip(*map(outcome.score_sums, parts, draws), strict=True)]
    plain = [sum(each) for each in zip(*map(outcome.score_sums, parts), strict=True)]
    sites, weights = np.repeat([0, 1, 2], [30, 50, 9]), np.concatenate(draws)[:, 3]
    y, decisions = (
        np.hstack([part.targets for part in parts]),
        np.hstack([part.decisions[1] for part in parts]),
    )
    cells, means = 3 * sites + np.hstack([part.folds for part in parts]), y - about_site_means(y, sites)
    r = pearsonr(about_site_means(y, cells), about_site_means(decisions, cells))[0]
    expected = [r2_score(y - means, decisions - means), 15 * mean_absolute_error(y, decisions), r]
    np.testing.assert_allclose(outcome.score_values(plain)[:, 0, 1], expected)
    expected = [1 - weights @ (y - decisions) ** 2 / (weights @ (y - means) ** 2)]
    expected.append(15 * mean_absolute_error(y, decisions, sample_weight=weights))
    np.testing.assert_allclose(outcome.score_values(sums)[:2, 3, 1], expected)


def test_held_out_intervals_hold_the_true_scores():
    rng, outcome, variance = np.random.default_rng(0), Continuous(), 0.3**2 + 0.3**2 + 1
    true = [1 - variance / 2, (2 * variance / np.pi) ** 0.5, 0.7 / (2 * 0.58) ** 0.5]
    held = []
    for _ in range(400):
        parts = [predictions(rng, 40, offset) for offset in (0, 9, 50)]
        tally = [sum(each) for each in zip(*(outcome.tally(p, p.targets, 5) for p in parts), strict=True)]
        values, sums = outcome.figures(tally, True), sum(outcome.interval_sums(p, p) for p in parts)
        found = outcome.intervals(sums, values, values, 0.0, 0)[0].values()
        held.append([each["low"] <= value <= each["high"] for each, value in zip(found, true, strict=True)])
    assert (np.abs(np.mean(held, axis=0) - 0.96) < 0.03).all()


def test_the_interval_of_an_empty_model_allows_for_the_error_of_the_sites_means():
    rng, sites, held = np.random.default_rng(0), np.arange(200) % 4, []
    for _ in range(12):
        X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
        search = MultisiteRegressorCV(lam=100, gamma=1).fit(X, y, sites)
        held.append(search.r2_interval_[0] <= -np.mean(search.intercept_**2) <= search.r2_interval_[1])
    assert sum(held) >= 10


def test_each_fold_has_low_and_high_targets():
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=50)
    folds = stratified_folds(Continuous().strata(y), np.arange(50), 5, rng)
    assert (np.sort(folds[np.argsort(y)].reshape(5, 10)) == np.arange(10) // 2).all()


def test_a_pooled_ridge_is_scikit_learns():
    model = MultisiteRegressor(coupling="pooled", lam=0, gamma=0.05, tol=1e-9).fit(DATA.X, DATA.y, DATA.sites)
    ridge = Ridge(alpha=0.05 * len(DATA.y)).fit(DATA.X.astype(float), DATA.y)
    np.testing.assert_allclose(model.predict(DATA.X), ridge.predict(DATA.X), rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_the_unit_of_the_target_changes_nothing_else(loss):
    search = MultisiteRegressorCV(coupling="shared", mu=4, loss=loss, criterion="mean_error", **GRID)
    found = []
    for unit, zero in ((1, 0), (1e-9, 0), (86_400, 1e10)):
        search.fit(DATA.X, zero + unit * DATA.y, DATA.sites)
        predicted = (search.predict(DATA.X, DATA.sites) - zero) / unit
        found.append([search.lam_, search.r2_, search.r_, search.mean_error_ / unit, *predicted])
        assert search.best_score_ == search.cv_results_["mean_error"].min()
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-3)


@pytest.mark.parametrize("coupling", ["multitask", "shared"])
def test_the_default_grid_finds_the_signal_and_its_estimate_holds_on_new_subjects(coupling):
    data = scores(seed=1, subjects=1800)
    train, new = np.arange(1800) % 6 == 0, np.arange(1800) % 6 > 0
    search = MultisiteRegressorCV(coupling=coupling).fit(data.X[train], data.y[train], data.sites[train])
    truth, (low, high) = search.score(data.X[new], data.y[new], sites=data.sites[new]), search.r2_interval_
    assert 0.2 < low < truth < high < 0.7 and truth > 0.35


def test_knowing_the_site_explains_nothing():
    """Each site's features are shifted too, so the site is plain to see."""
    found = []
    for seed in range(6):
        data = scores(seed, signal=0)
        X = data.X + np.unique(data.sites, return_inverse=True)[1][:, None]
        search = MultisiteRegressorCV(coupling="shared", mu=4, **GRID).fit(X, data.y, data.sites)
        assert r2_score(data.y, search.predict(X, data.sites)) > 0.9
        assert search.r2_interval_[0] < 0 and search.score(X, data.y, sites=data.sites) < 0.5
        found.append(search.r2_)
    assert -0.15 < np.mean(found) < 0


def test_the_huber_loss_resists_outlying_targets():
    data, errors = scores(seed=1, subjects=1800), {}
    train, y = np.arange(1800) % 6 == 0, data.y + 200 * (np.arange(1800) % 180 == 0)
    for loss in ("squared", "huber"):
        model = MultisiteRegressor(coupling="shared", loss=loss, lam=0.003, gamma=0.003)
        predicted = model.fit(data.X[train], y[train], data.sites[train]).predict(data.X, data.sites)
        errors[loss] = mean_absolute_error(data.y[~train], predicted[~train])
    assert errors["huber"] < 0.8 * errors["squared"]


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_adapting_learns_a_new_sites_mean_from_a_few_subjects(loss):
    data = scores(seed=2, subjects=400, sites=4)
    is_new = data.sites == "site4"
    model = MultisiteRegressor(coupling="shared", loss=loss, lam=0.01, gamma=0.01)
    model.fit(data.X[~is_new], data.y[~is_new], data.sites[~is_new])
    X, y = data.X[is_new], data.y[is_new]
    adapted = model.adapt(X[:21], [*y[:20], None], "site4")
    sites = ["site4"] * (len(y) - 21)
    assert (
        model.score(X[21:], y[21:], sites=sites) < -10 and adapted.score(X[21:], y[21:], sites=sites) > 0.15
    )
    assert (adapted.coef_[-1] != model.mean_coef_).any()


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (MultisiteRegressor(), DATA.sites == "site1", "does not vary within any site"),
        (MultisiteRegressor(), DATA.sites, "needs a finite number"),
        (MultisiteRegressor(), [None, *DATA.y[1:]], "missing value"),
        (MultisiteRegressor(), DATA.y * 1e40, "missing-value code"),
        (MultisiteRegressor(loss="hinge"), DATA.y, "not for a number. Use one of: squared, huber"),
        (MultisiteSVC(loss="huber"), DATA.y > 150, "not for cases and controls"),
        (MultisiteRegressorCV(criterion="auc"), DATA.y, "Use one of: r2, mean_error, r"),
    ],
)
def test_what_cannot_be_fitted_is_refused(estimator, y, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(DATA.X, y, DATA.sites)
