import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import beta
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from federated import GPClassifier, InputError, leave_one_out
from federated.analyses.gp.calibration import calibration_bins
from federated.analyses.gp.inference import posterior
from tests.analyses.gp.inference.plain import problem


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "gp",
    [GPClassifier(), GPClassifier("laplace"), GPClassifier("mcmc", optimize=False, chains=1, draws=20)],
    ids=str,
)
def test_scikit_learns_checks(gp):
    check_estimator(gp)


def test_the_length_scale_starts_at_the_median_distance():
    rows, labels, _ = problem(0, 31)
    gp = GPClassifier(optimize=False).fit(rows, labels)
    assert gp.hyperparameters_["length_scale"] == pytest.approx(
        np.median(pdist(rows / rows.std(axis=0, ddof=1)))
    )


def test_the_matern_term_is_dead_at_the_papers_start_and_alive_at_ours():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(300, 2))
    rows, labels = hidden @ rng.normal(size=(2, 400)) + rng.normal(size=(300, 400)), hidden.prod(axis=1) > 0
    ours, papers = (
        gp.fit(rows[:100], labels[:100]) for gp in (GPClassifier(), GPClassifier.paper(inference="ep"))
    )
    assert ours.score(rows[100:], labels[100:]) > 0.85 > 0.7 > papers.score(rows[100:], labels[100:])


def test_a_modality_of_noise_gets_the_longer_scale():
    rows = np.random.default_rng(1).normal(size=(120, 4))
    labels, names = np.hypot(rows[:, 0], rows[:, 2]) > 1.2, ["signal", "noise"] * 2
    apart, together = (GPClassifier(modalities=given).fit(rows, labels) for given in (names, None))
    assert apart.hyperparameters_["length_scale[noise]"] > 3 * apart.hyperparameters_["length_scale[signal]"]
    assert apart.log_marginal_likelihood_ > together.log_marginal_likelihood_ + 3


def test_units_constant_columns_and_later_changes_to_the_rows_do_not_matter():
    rows, labels, _ = problem(2)
    gp = GPClassifier(optimize=False)
    expected = gp.fit(rows, labels).predict_proba(rows)
    training = np.column_stack([rows * [1e-9, 1, 1e9, 3], np.full(30, 0.1)])
    new = training + np.array([0, 0, 0, 0, 5])
    gp.fit(training, labels)
    training[:] = 0
    np.testing.assert_allclose(gp.predict_proba(new), expected, atol=1e-9)


def test_predictions_do_not_depend_on_blocks_or_on_what_is_kept(monkeypatch):
    rows, labels, _ = problem(3, 50)
    gp = GPClassifier("mcmc", optimize=False, chains=1, draws=50)
    expected = gp.fit_quietly(rows[:20], labels[:20]).decision_function(rows)
    monkeypatch.setattr(posterior, "_ROWS", 7)
    monkeypatch.setattr(posterior, "_KEPT_BYTES", 2 * 8 * 20**2)
    np.testing.assert_allclose(gp.fit_quietly(rows[:20], labels[:20]).decision_function(rows), expected)


def test_exact_leave_one_out_is_scikit_learns():
    rows, labels, _ = problem(4, 16)
    labels, gp = np.where(labels > 0, "patient", "control"), GPClassifier("laplace")
    expected = cross_val_predict(gp, rows, labels, cv=LeaveOneOut(), method="predict_proba")[:, 1]
    found = leave_one_out(gp, rows, labels, exact=True)
    np.testing.assert_allclose(found.probabilities, expected)
    assert found.auc == pytest.approx(roc_auc_score(labels, expected))
    assert found.log_predictive_density == pytest.approx(-log_loss(labels, expected))


def test_calibration_bins():
    probabilities = np.random.default_rng(0).permutation(np.linspace(0, 1, 45))
    bins = calibration_bins(probabilities, probabilities > 0.55)
    np.testing.assert_allclose(bins.predicted, np.array([7, 22, 37]) / 44)
    np.testing.assert_allclose(bins.observed, [0, 1 / 3, 1])
    assert (bins.low[1], bins.high[1]) == pytest.approx(beta.interval(0.95, 5.5, 10.5))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"inference": "nuts"}, "ep, laplace, mcmc"),
        ({"linear": -1}, "linear is a variance"),
        ({"matern": float("nan")}, "matern is a variance"),
        ({"constant": 0, "linear": 0, "matern": 0}, "no model"),
        ({"length_scale": 0}, "length_scale must"),
        ({"length_prior": "1"}, "length_prior must"),
        ({"length_scale": [1, 2]}, "each modality"),
        ({"modalities": [[0, 1], [2, 3]]}, "each of the 4 columns"),
        ({"optimize": "no"}, "true or false"),
        ({"inference": "mcmc", "draws": 5}, "draws must"),
    ],
)
def test_bad_settings_are_explained(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        GPClassifier(**settings).fit(*problem(0)[:2])


@pytest.mark.parametrize(("inference", "subjects"), [("ep", 5001), ("mcmc", 1001)])
def test_too_many_subjects_are_refused_with_the_reason(inference, subjects):
    with pytest.raises(InputError, match=f"more than {subjects - 1:,}.*cube"):
        GPClassifier(inference).fit(*problem(0, subjects)[:2])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_huge_value_is_refused_rather_than_predicted():
    rows, labels, _ = problem(0)
    with pytest.raises(InputError, match="too large"):
        GPClassifier().fit(rows, labels).predict_proba(rows * 1e200)
