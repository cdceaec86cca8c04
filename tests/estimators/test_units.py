"""Columns in other units, wild cells and categorical covariates, as the estimators meet them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from federated import GPClassifier, MultisiteSVC, MultisiteSVCCV
from federated.errors import InputError

SEARCH = {"coupling": "shared", "loss": "squared_hinge", "class_weight": "balanced", "mu": 4.0, "cv": 3}
UNITS = 10.0 ** np.arange(-5, 7)


def people(seed, count):
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    X = rng.normal(size=(count, len(UNITS)))
    X[:, :2] += 1.2 * y[:, None]
    return X, y, np.arange(count) // 2 % 3


(X, Y, SITES), (NEW_X, NEW_Y, NEW_SITES) = people(0, 180), people(1, 1200)


def in_units(features):
    """With an offset, a constant column and a repeated one."""
    features = (features + 20) * UNITS
    return np.column_stack([features, np.full(len(features), 1e6), features[:, -1]])


@pytest.mark.parametrize("change", [in_units, np.copy])
def test_a_search_scores_as_it_does_standardised_despite_a_wild_cell(change):
    rows, new = change(X), change(NEW_X)
    rows[0, 0] = 9999
    search = MultisiteSVCCV(**SEARCH).fit(rows, Y, SITES)
    decisions = search.decision_function(new, NEW_SITES)
    best = roc_auc_score(NEW_Y, NEW_X[:, :2].sum(axis=1))
    assert roc_auc_score(NEW_Y, decisions) > best - 0.03
    by_hand = (new * search.coef_[NEW_SITES]).sum(axis=1) + search.intercept_[NEW_SITES]
    np.testing.assert_allclose(decisions, by_hand, atol=1e-8)
    np.testing.assert_allclose(search.mean_coef_, search.coef_.mean(axis=0), rtol=1e-6)


def test_one_fit_is_of_the_features_as_given_unless_asked():
    units, settings = np.repeat([1, 30], 6), {"lam": 0.05, "gamma": 0.1, "tol": 1e-6}
    svc = MultisiteSVC(**settings).fit(X * units, Y)
    (w,), (b,) = svc.coef_, svc.intercept_
    hinge = np.maximum(1 - (2 * Y - 1) * (X * units @ w + b), 0).mean()
    assert svc.objective_ == pytest.approx(hinge + 0.05 * np.abs(w).sum() + 0.05 * w @ w, rel=1e-5)
    scaled = MultisiteSVC(**settings).fit(X / X.std(axis=0, ddof=1), Y)
    asked = MultisiteSVC(**settings, rescale=True).fit(X * units, Y)
    np.testing.assert_allclose(asked.coef_ * units * X.std(axis=0, ddof=1), scaled.coef_, atol=2e-3)


def test_a_site_with_one_class_does_not_shift_the_mean_model_of_features_far_from_zero():
    sites = np.where((Y == 0) & (np.arange(len(Y)) < 60), 3, SITES)
    settings = {"coupling": "shared", "class_weight": "balanced", "lam": 0.01, "gamma": 0.3, "tol": 1e-6}
    near, far = (MultisiteSVC(**settings).fit(X + offset, Y, sites) for offset in (0, 20))
    expected = NEW_X @ near.mean_coef_ + near.mean_intercept_
    np.testing.assert_allclose((NEW_X + 20) @ far.mean_coef_ + far.mean_intercept_, expected, atol=0.02)


def test_a_gaussian_process_takes_no_site_for_a_feature():
    with pytest.raises(InputError, match="'site' of X would be taken for a feature"):
        GPClassifier().fit(pd.DataFrame({"a": X[:, 0], "site": SITES}), Y)


def test_a_gaussian_process_scales_unless_it_is_given_a_length():
    found = GPClassifier().fit(in_units(X), Y).decision_function(in_units(NEW_X))
    assert roc_auc_score(NEW_Y, found) > roc_auc_score(NEW_Y, NEW_X[:, :2].sum(axis=1)) - 0.03
    assert not GPClassifier(length_scale=30).fit(X * np.repeat([1, 30], 6), Y).transform_.steps


@pytest.mark.parametrize("form", ["text", "category", "numbered category", "array"])
def test_a_scanner_is_a_covariate_however_it_is_given(form):
    rng = np.random.default_rng(0)
    scanner, age = rng.integers(3, size=len(Y)), rng.normal(30, 5, len(Y))
    rows = X + np.array([0, 4, -3])[scanner, None]
    column = pd.Series(
        scanner if form == "numbered category" else np.array(["GE", "Trio", "Prisma"])[scanner]
    )
    table = pd.DataFrame({"age": age, "scanner": column.astype("category") if "category" in form else column})
    given, again = (table.to_numpy(),) * 2 if form == "array" else (table, table[["scanner", "age"]])
    svc, by_hand = (
        MultisiteSVC(remove_covariates=True, tol=1e-7, gamma=0.1),
        np.c_[age, np.eye(3)[scanner, 1:]],
    )
    expected = svc.fit(rows, Y, SITES, by_hand).decision_function(rows, SITES, by_hand)
    found = svc.fit(rows, Y, SITES, given).decision_function(rows, SITES, again)
    np.testing.assert_allclose(found, expected, atol=5e-3)
    assert roc_auc_score(Y, found) > 0.85


def test_freesurfer_tables_score_as_they_do_standardised(shared):
    paths = sorted(shared.glob("abide/freesurfer/*.tsv"))
    table = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in paths], axis=1)
    about = pd.read_csv(shared / "abide/phenotypes.csv", index_col="FILE_ID").loc[table.index]
    search = MultisiteSVCCV(**SEARCH | {"lam": 2**-6, "gamma": 1.0, "mu": 128.0})
    standardised = ((table - table.mean()) / table.std()).fillna(0)
    found, expected = (search.fit(rows, about.DX_GROUP, about.SITE_ID).auc_ for rows in (table, standardised))
    assert found == pytest.approx(expected, abs=0.015) and found > 0.6
