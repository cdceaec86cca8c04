"""Leave-one-out does not flatter the model."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from federated import GPClassifier, InputError, leave_one_out
from tests.analyses.gp.inference.plain import problem


def test_a_subjects_own_label_has_no_say_in_its_prediction():
    rows, labels, _ = problem(1, 40)
    order = np.argsort(labels)  # so that turning the first case into a control moves nobody's fold
    rows, labels, first = rows[order], labels[order], int((labels < 0).sum())
    changed = np.where(np.arange(40) == first, -1, labels)
    gp = GPClassifier(constant=0, matern=0)
    before, after = (leave_one_out(gp, rows, y).probabilities[first] for y in (labels, changed))
    assert after == pytest.approx(before, abs=0.005)  # what is left is EP's approximation


def test_the_closed_form_is_near_the_exact_one():
    rows, labels, _ = problem(2, 40)
    quick, exact = (leave_one_out(GPClassifier(), rows, labels, exact=exact) for exact in (False, True))
    assert np.abs(quick.probabilities - exact.probabilities).mean() < 0.04
    assert quick.log_predictive_density == pytest.approx(exact.log_predictive_density, abs=0.03)


@pytest.mark.parametrize("exact", [False, True])
def test_repeat_scans_do_not_make_noise_look_good(exact):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 200)).repeat(2, axis=0) + 0.3 * rng.normal(size=(60, 200))
    found = leave_one_out(GPClassifier("laplace"), rows, np.arange(60) // 2 % 2, exact=exact)
    assert found.repeats == 60 and found.auc < 0.65


def test_an_auc_that_only_the_share_of_cases_made_is_not_shown():
    rows, labels, _ = problem(1, 20)
    found = leave_one_out(GPClassifier(linear=0, matern=0, optimize=False), rows, labels)
    assert found.scores().startswith("No AUC")


def test_groups_are_left_out_whole_and_the_case_is_named():
    rows, signs, _ = problem(3, 18)
    labels, groups, gp = np.where(signs > 0, "case", "control"), np.arange(18) // 3, GPClassifier("laplace")
    expected = cross_val_predict(
        gp, rows, labels, groups=groups, cv=LeaveOneGroupOut(), method="predict_proba"
    )
    found = leave_one_out(gp, rows, labels, groups=groups, case="case")
    np.testing.assert_allclose(found.probabilities, expected[:, 0], atol=1e-4)
    assert (found.case, leave_one_out(gp, rows, labels, groups=groups).case) == ("case", "control")
    with pytest.raises(InputError, match="Give one of those"):
        leave_one_out(gp, rows, labels, case="patient")
