"""The site, covariates and groups in X; and columns matched by name."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from federated import InputError, MultisiteSVC, MultisiteSVCCV

RNG = np.random.default_rng(0)
SITES, Y = np.repeat(["north", "south"], 60), np.arange(120) % 2
NUMBERS = np.where(SITES == "north", 1, 2)
AGE, EDUCATION = RNG.normal(12, 3, (2, 120))
# The first feature's effect is reversed between the sites, so their mean model knows little.
X = RNG.normal(size=(120, 6)) + np.outer((2 * Y - 1) * (2 * NUMBERS - 3), [1.5, 0, 0, 0, 0, 0])
NAMES = list("abcdef")
FEATURES = pd.DataFrame(X, columns=NAMES)
FRAME = FEATURES.assign(site=SITES)
FOLDS = list(StratifiedKFold(3).split(X, 2 * NUMBERS + Y))
SHARED = MultisiteSVC(coupling="shared", lam=0.01, gamma=0.1, mu=0.01)


@pytest.fixture(scope="module")
def expected():
    decisions = np.empty(120)
    for train, test in FOLDS:
        svc = clone(SHARED).fit(X[train], Y[train], sites=SITES[train])
        decisions[test] = svc.decision_function(X[test], sites=SITES[test])
    assert roc_auc_score(Y, decisions) > 0.95
    return decisions


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (FRAME, None),
        (FRAME.convert_dtypes(), None),
        (FRAME.astype({"site": "category"}), "site"),
        (FEATURES.assign(Site=NUMBERS), None),
        (FEATURES.assign(SITE_ID=SITES), None),
        (FEATURES.assign(centre=SITES), "centre"),
        (pd.DataFrame(X).assign(site=SITES), None),
        (FRAME.set_axis(np.arange(120)[::-1]), -1),
        (np.column_stack([NUMBERS, X]), 0),
        (np.column_stack([X, SITES]), -1),
        (FRAME.to_numpy().tolist(), 6),
    ],
)
def test_the_site_travels_in_x(table, column, expected):
    svc = clone(SHARED).set_params(site_column=column)
    found = cross_val_predict(svc, table, Y, cv=FOLDS, method="decision_function")
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_scorers_searches_and_calibration_see_the_site(expected):
    aucs = [roc_auc_score(Y[test], expected[test]) for _, test in FOLDS]
    assert cross_val_score(SHARED, FRAME, Y, cv=FOLDS, scoring="roc_auc") == pytest.approx(aucs)
    search = GridSearchCV(SHARED, {"mu": [100, 0.01]}, cv=FOLDS, scoring="roc_auc").fit(FRAME, Y)
    assert (search.best_params_, search.best_score_) == ({"mu": 0.01}, pytest.approx(np.mean(aucs)))
    score, shuffled, _ = permutation_test_score(
        SHARED, FRAME, Y, cv=FOLDS, n_permutations=3, scoring="roc_auc"
    )
    assert score == pytest.approx(np.mean(aucs))
    assert shuffled.max() < 0.7
    calibrated = CalibratedClassifierCV(SHARED, cv=FOLDS).fit(FRAME, Y)
    assert roc_auc_score(Y, calibrated.predict_proba(FRAME)[:, 1]) > 0.95


def test_the_site_passes_through_a_pipeline():
    scale = make_column_transformer((StandardScaler(), NAMES), remainder="passthrough")
    pipeline = make_pipeline(scale, clone(SHARED)).set_output(transform="pandas").fit(FRAME, Y)
    scaled = StandardScaler().fit_transform(X)
    alone = clone(SHARED).fit(scaled, Y, sites=SITES).decision_function(scaled, sites=SITES)
    np.testing.assert_allclose(pipeline.decision_function(FRAME), alone, atol=1e-6)


def test_the_mean_model_must_be_asked_for():
    svc = clone(SHARED).fit(FRAME, Y)
    assert (svc.coef_.shape, svc.n_features_in_, list(svc.feature_names_in_)) == ((2, 6), 7, list(FRAME))
    with pytest.raises(InputError, match=r"Pass sites=.*site_column.*mean model"):
        svc.predict(FEATURES)
    with pytest.raises(InputError, match="depends on the site"):
        cross_val_predict(SHARED, X, Y, cv=FOLDS, params={"sites": SITES})
    mean = X @ svc.mean_coef_ + svc.mean_intercept_
    np.testing.assert_allclose(svc.decision_function(FRAME.assign(site="west")), mean)
    np.testing.assert_allclose(svc.decision_function(FRAME, sites=["west"] * 120), mean)


def test_a_pooled_model_needs_the_site_only_if_it_makes_a_difference():
    pooled = MultisiteSVC(coupling="pooled").fit(FRAME, Y)
    np.testing.assert_array_equal(pooled.decision_function(FEATURES), pooled.decision_function(FRAME))
    for svc in (pooled.adapt(FEATURES, Y, "west"), clone(pooled).set_params(combat=True).fit(FRAME, Y)):
        with pytest.raises(InputError, match="depends on the site"):
            svc.predict(FEATURES)


def test_a_site_that_is_written_in_another_way_is_not_a_new_one():
    svc = clone(SHARED).fit(X, Y, sites=NUMBERS.astype(str))
    with pytest.raises(InputError, match=r"Site 1\.0 did not train, but '1' did"):
        svc.predict(X, sites=NUMBERS.astype(float))


@pytest.mark.parametrize("features", [X, FEATURES])
def test_a_site_column_serves_a_model_that_was_trained_without_one(features):
    svc = clone(SHARED).fit(features, Y, sites=SITES)
    np.testing.assert_array_equal(svc.decision_function(FRAME), svc.decision_function(X, sites=SITES))


def test_features_are_matched_by_name():
    svc = clone(SHARED).fit(FRAME, Y)
    other = FRAME[list(FRAME)[::-1]].assign(note="text")
    np.testing.assert_array_equal(svc.decision_function(other), svc.decision_function(FRAME))
    np.testing.assert_array_equal(*(svc.adapt(table, Y, "west").coef_ for table in (other, FRAME)))
    with pytest.raises(InputError, match=r"lacks 1 of the features.*'b'.*Did you mean 'B'"):
        svc.predict(FRAME.rename(columns={"b": "B"}))


def test_covariates_are_matched_by_name():
    table = FRAME.assign(a=FRAME.a + AGE - EDUCATION)
    ordered, reversed_ = {"age": AGE, "edu": EDUCATION}, {"edu": EDUCATION, "age": AGE}
    svc = clone(SHARED).set_params(remove_covariates=True).fit(table, Y, covariates=pd.DataFrame(ordered))
    right = svc.decision_function(table, covariates=np.column_stack([AGE, EDUCATION]))
    assert roc_auc_score(Y, right) > 0.95
    for given in (reversed_, pd.DataFrame(reversed_), pd.DataFrame(reversed_).assign(id="text")):
        np.testing.assert_array_equal(svc.decision_function(table, covariates=given), right)
    np.testing.assert_array_equal(
        *(svc.adapt(table, Y, "west", given).coef_ for given in (ordered, reversed_))
    )
    inside = clone(svc).set_params(covariate_columns=["age", "edu"]).fit(table.assign(**reversed_), Y)
    np.testing.assert_array_equal(inside.decision_function(table.assign(**ordered)), right)
    with pytest.raises(InputError, match="'edu'"):
        inside.predict(table.assign(age=AGE))
    one = clone(svc).fit(table, Y, covariates=pd.Series(AGE, name="age"))
    with pytest.raises(InputError, match="'age'"):
        one.predict(table, covariates=pd.Series(EDUCATION, name="edu"))


def test_groups_travel_in_x_and_prediction_needs_none():
    families, search = np.arange(120) // 4, MultisiteSVCCV(lam=0.01, gamma=0.1, cv=3)
    inside = clone(search).set_params(group_column="family").fit(FRAME.assign(family=families), Y)
    beside = clone(search).fit(FRAME, Y, groups=families)
    scores = [(each.auc_, each.auc_interval_) for each in (inside, beside, search.fit(FRAME, Y))]
    assert scores[0] == scores[1] != scores[2]
    np.testing.assert_array_equal(inside.decision_function(FRAME), beside.decision_function(FRAME))


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (FEATURES.assign(centre=SITES), {}, "Column 'centre' of X holds text.*site_column"),
        (FRAME, {"site_column": "sites"}, "Did you mean 'site'"),
        (X, {"site_column": "site"}, "X has no names"),
        (X, {"site_column": 6}, "position among X's 6 columns"),
        (X, {"site_column": SITES}, "needs a name"),
        (X[:, 0], {"site_column": 0}, "a column for each feature"),
        (FRAME.assign(scanner=NUMBERS), {"site_column": "scanner"}, "'site' would be taken for a feature"),
        (FRAME.assign(site=[None, *SITES[1:]]), {}, "missing value"),
        (FRAME[["a", "a", "site"]], {}, "several columns called 'a'"),
    ],
)
def test_bad_columns_are_explained(table, settings, message):
    with pytest.raises(InputError, match=message):
        MultisiteSVC(**settings).fit(table, Y)


def test_covariates_may_be_missing_as_pandas_writes_it():
    ages = np.where(np.arange(120) % 7, AGE, np.nan)
    svc, frame = (
        clone(SHARED).set_params(remove_covariates=True),
        pd.DataFrame({"age": ages}).convert_dtypes(),
    )
    np.testing.assert_array_equal(*(clone(svc).fit(FRAME, Y, covariates=c).coef_ for c in (ages, frame)))


def test_the_results_name_the_features_and_the_case():
    cohort = (
        MultisiteSVCCV(lam=0.01, gamma=0.1, cv=2).fit(FRAME, np.where(Y, "ill", "fit")).results_["cohort"]
    )
    assert (cohort["feature_names"], cohort["classes"]["case"]) == (NAMES, ["ill"])
