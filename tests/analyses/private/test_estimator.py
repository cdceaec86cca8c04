import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_score

from federated import InputError, PrivateClassifier, PrivateRegressor, matrix_logarithm
from federated.simulation import simulate
from federated.simulation.connectomes import lattice


@pytest.fixture(scope="module")
def study():
    return simulate(regions=16, sites=4, subjects=700, effect=0.15, seed=3)


def table(rng, subjects, shift=0.6):
    y = rng.random(subjects) < 0.3
    return rng.standard_normal((subjects, 12)) + shift * y[:, None] * (np.arange(12) < 5), y


def test_it_learns_from_correlations_and_predicts_at_a_new_site(study, seeded_noise):
    X, y, sites = study.features, study.labels, study.sites
    new = sites == min(set(sites), key=lambda site: (abs((sites == site).mean() - 0.25), site))
    model = PrivateClassifier(atlas=study.centres).fit(X[~new], y[~new], sites=sites[~new])
    decisions = model.decision_function(X[new], sites=sites[new])
    assert roc_auc_score(y[new], decisions) > 0.9 and balanced_accuracy_score(y[new], decisions > 0) > 0.8
    np.testing.assert_allclose(decisions, matrix_logarithm(X[new]) @ model.mean_coef_ + model.mean_intercept_)
    assert np.corrcoef(model.mean_coef_, study.planted)[0, 1] > 0.5
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[new]), decisions > 0)


@pytest.mark.parametrize("units", ["plain", "mixed", "tiny"])
def test_a_table_may_be_in_any_units(units, seeded_noise):
    rng = np.random.default_rng(0)
    X, y = table(rng, 3000)
    X = {"plain": X, "mixed": (X + rng.normal(0, 10, 12)) * 10 ** rng.uniform(-3, 5, 12), "tiny": X / 1e9}[
        units
    ]
    model = PrivateClassifier().fit(X[:1000], y[:1000], sites=np.arange(1000) % 3)
    # The best possible are 0.83 and 0.75.
    assert roc_auc_score(y[1000:], model.decision_function(X[1000:])) > 0.79
    assert balanced_accuracy_score(y[1000:], model.predict(X[1000:])) > 0.71


@pytest.mark.parametrize("epsilon", [0.01, 1e6])
def test_few_subjects_constant_columns_and_extreme_budgets_give_a_finite_model(epsilon, seeded_noise):
    X = np.c_[np.zeros(6), np.full(6, 1e30), np.arange(6) * 1e-30]
    for _ in range(3):
        model = PrivateClassifier(epsilon=epsilon).fit(X, np.arange(6) % 2)
        assert np.isfinite(model.decision_function(X)).all()


def test_a_site_adapts_it_for_itself_and_leaves_the_private_model_alone(seeded_noise):
    rng = np.random.default_rng(0)
    X, y = table(rng, 1200)
    sites = np.arange(1200) % 3
    X[sites == 0, 8:] += 1.5 * (y[sites == 0, None] - 0.3)
    X[sites == 1, 8:] -= 1.5 * (y[sites == 1, None] - 0.3)
    model = PrivateClassifier().fit(X[:600], y[:600], sites=sites[:600])
    own, test = (np.flatnonzero(sites == 0)[half] for half in (slice(200), slice(200, None)))
    adapted = model.adapt(X[own], y[own], site=0)
    before, after = (each.decision_function(X[test], sites[test]) for each in (model, adapted))
    assert roc_auc_score(y[test], after) > roc_auc_score(y[test], before) + 0.05
    np.testing.assert_array_equal(adapted.decision_function(X[test], sites[test] + 1), before)
    assert (model.coef_ == adapted.mean_coef_).all() and len(adapted.adapt(X, y, site=7).sites_) == 4


def test_it_works_in_scikit_learns_tools_with_the_site_in_a_column(seeded_noise):
    X, y = table(np.random.default_rng(0), 400, shift=2)
    frame = pd.DataFrame(X).add_prefix("x").assign(site=np.resize(["a", "b"], 400))
    assert (
        cross_val_score(clone(PrivateClassifier(epsilon=8)), frame, y, cv=2, scoring="roc_auc").min() > 0.95
    )


def test_the_regressor_predicts_in_the_targets_unit_and_a_site_can_learn_its_own_offset(seeded_noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2400, 5))
    y = 1e4 + 300 * X[:, 0] + rng.normal(0, 200, 2400)
    model = PrivateRegressor(target_range=(5e3, 2e4)).fit(X[:2000], y[:2000], sites=np.arange(2000) % 3)
    assert model.score(X[2000:], y[2000:]) > 0.6  # the best possible is 0.69
    adapted = model.adapt(X[2000:2200], y[2000:2200] + 900, site=9)
    assert adapted.score(X[2200:], y[2200:] + 900, sites=[9] * 200) > 0.55
    with pytest.raises(InputError, match="needs target_range"):
        PrivateRegressor().fit(X, y)


def test_its_own_auc_is_not_pulled_below_chance_by_a_descent_that_converges(seeded_noise):
    rng, y = np.random.default_rng(0), np.arange(1500) % 2
    found = [PrivateClassifier(epsilon=20).fit(rng.standard_normal((1500, 20)), y).auc_ for _ in range(8)]
    assert np.mean(found) == pytest.approx(0.5, abs=0.02)


def small_studies(model, outcome):
    """The predictions for new people, after each of several fits to 200 people with 300 features."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((700, 300)) + rng.standard_normal(300)
    X[:, :30] += (cause := rng.standard_normal(700))[:, None]
    y = outcome(cause)
    return np.array([model.fit(X[:200], y[:200]).predict(X[200:]) for _ in range(12)]), y[200:]


@pytest.mark.parametrize("cut", [0, 0.8])
def test_a_small_study_does_not_give_everybody_one_class(cut, seeded_noise):
    called, y = small_studies(PrivateClassifier(atlas=lattice(25), logarithm=False), lambda x: x > cut)
    assert (abs(called.mean(axis=1) - 0.5) < 0.42).all()
    assert np.mean([balanced_accuracy_score(y, each) for each in called]) > 0.85


def test_a_small_study_predicts_numbers_around_their_mean(seeded_noise):
    model = PrivateRegressor(epsilon=1, atlas=lattice(25), logarithm=False, target_range=(20, 70))
    predicted, y = small_studies(model, lambda x: 40 + 10 * x)
    assert np.median(abs(predicted.mean(axis=1) - y.mean())) < 5


def test_a_group_counts_as_one_person(seeded_noise):
    X, y = table(np.random.default_rng(0), 300)
    found = PrivateClassifier(epsilon=100).fit(X, y, groups=np.arange(300) // 10).results_
    assert found["people"] == pytest.approx(30, abs=3)


def test_bad_input_is_refused(study):
    X, y = study.features, study.labels
    for model, given, message in (
        (PrivateClassifier(atlas=study.centres[:9]), {}, "9 regions have 36 edges"),
        (PrivateClassifier(), {"sites": study.sites, "groups": np.arange(700) % 7}, "more than one site"),
        (PrivateClassifier(logarithm="yes"), {}, "True, False or None"),
        (PrivateClassifier(epsilon=-1), {}, "epsilon must be"),
    ):
        with pytest.raises(InputError, match=message):
            model.fit(X, y, **given)


@pytest.mark.usefixtures("running_ray")
def test_it_runs_on_ray(study):
    model = PrivateClassifier(epsilon=8, atlas=study.centres, engine="ray")
    assert (
        model.fit(study.features, study.labels, sites=study.sites).score(study.features, study.labels) > 0.75
    )
