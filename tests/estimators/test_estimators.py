import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from federated import InputError, MultisiteSVC, MultisiteSVCCV
from federated.simulation import simulate

STUDY = simulate(regions=12, sites=3, subjects=120, effect=0.1, patches=2, seed=0)
ORDER = np.random.default_rng(0).permutation(120)
X, Y, SITES = STUDY.features[ORDER], STUDY.labels[ORDER], STUDY.sites[ORDER]


@parametrize_with_checks([MultisiteSVC(), MultisiteSVCCV(lam=[0.1, 0.01], gamma=0.1, cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("coupling", ["multitask", "separate", "pooled"])
def test_attributes_describe_the_model_that_predicts(coupling, own_weights):
    names = np.where(Y, "patient", "control")
    svc = MultisiteSVC(coupling=coupling, lam=0.01, gamma=0.02).fit(X, names, sites=SITES)
    assert svc.sites_.tolist() == ["site1", "site2", "site3"]
    assert (svc.coef_.shape, svc.intercept_.shape) == ((3, 66), (3,))
    assert 0 < np.count_nonzero(svc.coef_) < svc.coef_.size
    assert 0 <= svc.gap_ <= 1e-3
    own = np.searchsorted(svc.sites_, SITES)
    values = (X * svc.coef_[own]).sum(axis=1) + svc.intercept_[own]
    np.testing.assert_allclose(svc.decision_function(X, sites=SITES), values, atol=1e-9)
    assert (svc.predict(X, sites=SITES) == np.where(values > 0, "patient", "control")).all()

    hinge = np.maximum(0, 1 - (2 * Y - 1) * values)
    if coupling == "pooled":
        assert (svc.coef_ == svc.coef_[0]).all()
        loss, weights = hinge.mean(), svc.coef_[:1]
    else:
        loss, weights = (hinge / np.bincount(own)[own]).sum(), svc.coef_
    sparsity = np.linalg.norm(weights, axis=0).sum() if coupling == "multitask" else np.abs(weights).sum()
    assert svc.objective_ == pytest.approx(loss + 0.01 * sparsity + 0.01 * (weights**2).sum(), rel=1e-5)


def test_only_a_pooled_model_predicts_at_a_new_site():
    pooled = MultisiteSVC(coupling="pooled").fit(X, Y, sites=SITES)
    assert (pooled.predict(X, sites=["new"] * 120) == pooled.predict(X)).all()
    multitask = MultisiteSVC().fit(X, Y, sites=SITES)
    with pytest.raises(InputError, match=r"no weights for site 'new'.*pooled"):
        multitask.predict(X, sites=["new"] * 120)
    with pytest.raises(InputError, match=r"Pass sites=.*site_column"):
        multitask.predict(X)


def test_numbered_sites_sort_as_numbers_and_survive_pickling():
    numbers = pd.Series(SITES).map({"site1": 10, "site2": 9, "site3": 100})
    svc = pickle.loads(pickle.dumps(MultisiteSVC().fit(pd.DataFrame(X), pd.Series(Y), sites=numbers)))
    assert svc.sites_.tolist() == [9, 10, 100]
    expected = MultisiteSVC().fit(X, Y, sites=SITES).decision_function(X, sites=SITES)
    np.testing.assert_allclose(svc.decision_function(X, sites=numbers.astype(float)), expected, atol=0.05)


def test_an_atlas_can_be_a_file(tmp_path):
    np.savetxt(tmp_path / "nodes.csv", STUDY.centres, delimiter=",", header="x,y,z", comments="")
    by_array = MultisiteSVC(penalty="graphnet", atlas=STUDY.centres).fit(X, Y, sites=SITES)
    by_file = clone(by_array).set_params(atlas=tmp_path / "nodes.csv").fit(X, Y, sites=SITES)
    assert by_array.coef_.any()
    np.testing.assert_array_equal(by_file.coef_, by_array.coef_)


def test_sites_are_routed_through_pipelines_and_searches():
    pipeline, folds = make_pipeline(StandardScaler(), MultisiteSVC(lam=0.1)), StratifiedKFold(2)
    expected = []
    for train, test in folds.split(X, Y):
        scale = StandardScaler().fit(X[train]).transform
        svc = MultisiteSVC(lam=0.1).fit(scale(X[train]), Y[train], sites=SITES[train])
        expected.append(svc.score(scale(X[test]), Y[test], sites=SITES[test]))
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(pipeline, X, Y, cv=folds, params={"sites": SITES}, error_score="raise")
        search = GridSearchCV(MultisiteSVC(), {"lam": [10, 0.01]}, cv=folds).fit(X, Y, sites=SITES)
    assert found.tolist() == expected
    assert search.best_params_ == {"lam": 0.01}


def test_the_search_is_repeatable_and_refits_its_winner():
    search = MultisiteSVCCV(lam=[10, 0.02, 0.005], gamma=[0.1, 0.01], cv=3)
    first, again = (clone(search).fit(X, Y, sites=SITES) for _ in range(2))
    other = search.set_params(random_state=1).fit(X, Y, sites=SITES)
    assert first.auc_ == again.auc_ != other.auc_
    assert 0.5 < first.auc_interval_[0] < first.auc_ <= first.auc_interval_[1]
    assert all(type(end) is float and end == round(end, 5) for end in first.auc_interval_)
    assert first.best_score_ == pytest.approx(first.cv_results_["within_site_auc"].max())
    alone = MultisiteSVC(lam=first.lam_, gamma=first.gamma_).fit(X, Y, sites=SITES)
    assert first.objective_ == pytest.approx(alone.objective_, rel=1e-3)


def test_groups_stop_unnoticed_repeats_from_passing_for_a_finding(monkeypatch):
    monkeypatch.setattr(
        "federated.validation.site.grouping.find_repeats", lambda features: np.arange(len(features))
    )
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 3)
    scans, labels = rng.normal(size=(60, 200))[person] + 0.1 * rng.normal(size=(180, 200)), person % 2
    search = MultisiteSVCCV(lam=0.01, gamma=0.1, cv=3)
    assert search.fit(scans, labels).auc_ > 0.9
    assert search.fit(scans, labels, groups=person).auc_interval_[0] < 0.5


def test_stopping_early_is_a_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        MultisiteSVCCV(lam=1e-4, gamma=1e-4, cv=2, max_iter=1).fit(X, Y, sites=SITES)
    assert [str(warning.message)[:15] for warning in caught] == ["The final model", "2 of 2 cross-va"]


@pytest.mark.parametrize(
    ("estimator", "changes", "message"),
    [
        (MultisiteSVC(), {"X": np.where(X > 0.5, np.nan, X)}, "NaN"),
        (MultisiteSVC(), {"y": np.arange(120) % 30}, "30 classes"),
        (MultisiteSVC(), {"sites": SITES[1:]}, "each of the 120 rows"),
        (MultisiteSVC(), {"sites": [None, *SITES[1:]]}, "missing value"),
        (MultisiteSVC(), {"sites": [np.nan, *SITES[1:]]}, "missing value"),
        (MultisiteSVC(), {"sites": np.where(Y, 1, np.nan)}, "missing value"),
        (MultisiteSVC(penalty="fused"), {}, "fused_lasso"),
        (MultisiteSVC(penalty="graphnet"), {}, "Give an atlas"),
        (MultisiteSVC(penalty="graphnet", atlas=STUDY.centres[1:]), {}, "11 regions"),
        (MultisiteSVC(lam=[1, 2]), {}, "MultisiteSVCCV"),
        (MultisiteSVC(lam=-1), {}, "negative"),
        (MultisiteSVC(gamma="auto"), {}, "gamma must be"),
        (MultisiteSVC(tol=0), {}, "tol"),
        (MultisiteSVC(max_iter=0), {}, "max_iter"),
        (MultisiteSVC(fit_intercept="no"), {}, "True or False"),
        (MultisiteSVC(engine="spark"), {}, "local, ray"),
        (MultisiteSVCCV(cv=StratifiedKFold()), {}, "number of folds"),
        (MultisiteSVCCV(cv=60), {}, "too few"),
        (MultisiteSVCCV(lam=[]), {}, "0 points"),
        (MultisiteSVCCV(criterion="f1"), {}, "auc, accuracy"),
        (MultisiteSVCCV(coupling="pooled"), {"groups": np.arange(120) // 2}, "more than one site"),
    ],
)
def test_bad_input_is_explained(estimator, changes, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(**{"X": X, "y": Y, "sites": SITES} | changes)
    with pytest.raises(NotFittedError):
        estimator.predict(X)
