import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from federated.validation.intervals import Spread, accuracy_terms, auc_terms, difference, sums


def estimate(decisions, is_case, groups=None, baseline=None):
    """One site's held-out AUC with its interval, and how its error goes with the baseline's."""
    folds = np.zeros(len(is_case), dtype=int)
    own, other = (
        auc_terms(values[None], np.ones(1), is_case, folds)
        for values in (decisions, decisions if baseline is None else baseline)
    )
    spread = Spread.of(sums(own, other, np.arange(len(folds)) if groups is None else groups), classes=2)
    return spread.estimate(np.average(own.values, weights=own.weights)), spread.correlation


@pytest.mark.parametrize(("right", "subjects"), [(0, 12), (7, 12), (12, 12), (640, 1000)])
@pytest.mark.parametrize("scans", [1, 3])
def test_accuracy_gets_wilsons_interval_of_the_people_and_not_of_their_scans(right, subjects, scans):
    people = np.repeat(np.arange(subjects), scans)
    terms = accuracy_terms((people < right).astype(float))
    found = Spread.of(sums(terms, terms, people), classes=1).estimate(right / subjects)
    assert (found["low"], found["high"]) == pytest.approx(
        tuple(binomtest(right, subjects).proportion_ci(method="wilson")), abs=1e-4
    )


def test_the_subjects_values_add_up_to_the_auc_with_ties():
    rng = np.random.default_rng(0)
    decisions, is_case = rng.integers(4, size=50).astype(float), rng.random(50) < 0.3
    assert estimate(decisions, is_case)[0]["value"] == pytest.approx(roc_auc_score(is_case, decisions))


@pytest.mark.parametrize(("cases", "controls", "distance"), [(6, 74, 0), (8, 12, 1), (60, 90, 2)])
def test_a_held_out_auc_is_covered_and_its_interval_is_no_wider_than_it_must_be(cases, controls, distance):
    rng, is_case = np.random.default_rng(1), np.arange(cases + controls) < cases
    found = [estimate(rng.normal(distance * is_case), is_case)[0] for _ in range(600)]
    value, low, high = np.array([list(entry.values()) for entry in found]).T
    truth = norm.cdf(distance / 2**0.5)
    assert 0.92 <= np.mean((low <= truth) & (truth <= high)) <= 0.98
    assert np.mean(high - low) <= 1.3 * 3.92 * value.std()
    assert np.mean(low > truth) <= 0.04


def test_a_perfect_score_of_a_few_subjects_leaves_room_for_doubt():
    is_case = np.arange(6) < 3
    found, _ = estimate(is_case * 1.0, is_case)
    assert found["low"] < 0.6 and found["value"] == found["high"] == 1


def test_a_model_that_tells_nobody_apart_leaves_none():
    assert set(estimate(np.zeros(30), np.arange(30) < 11)[0].values()) == {0.5}


def test_a_large_study_whose_fits_learn_much_noise_gets_a_narrow_interval():
    rng, is_case, folds = np.random.default_rng(3), np.arange(860) % 2 == 0, np.arange(860) // 2 % 5
    terms = auc_terms(rng.normal(1.1 * is_case)[None], np.ones(1), is_case, folds)
    spread = Spread.of(sums(terms, terms, np.arange(860)), classes=2)
    held_out, crossed = spread.estimate(0.78), spread.estimate(0.78, noise=0.9, folds=5)
    ratio = (crossed["high"] - crossed["low"]) / (held_out["high"] - held_out["low"])
    assert 1.3 < ratio < 1.2 * 2**0.5  # scoring each pair of subjects twice at most doubles the variance


def test_the_large_correction_of_a_large_grid_does_not_move_an_interval_off_chance():
    spread = Spread(binomial=0.004, ranked=0.004, subjects=300, correlation=0)
    found = spread.estimate(0.49, noise=1, folds=5, correction=0.08)
    assert found["low"] < 0.49 < 0.5 < found["high"]


def test_a_paired_difference_is_covered_and_far_narrower_than_an_unpaired_one():
    rng, is_case, held, ratios = np.random.default_rng(2), np.arange(200) < 80, [], []
    truth = norm.cdf(1.2 / 2**0.5) - norm.cdf(1 / 2**0.5)
    for _ in range(400):
        noise = rng.multivariate_normal([0, 0], [[1, 0.85], [0.85, 1]], len(is_case)).T
        model, baseline = noise + np.outer([1.2, 1], is_case)
        (own, correlation), (alone, _) = estimate(model, is_case, None, baseline), estimate(baseline, is_case)
        paired, unpaired = difference(own, alone, correlation), difference(own, alone, 0)
        held.append(paired["low"] <= truth <= paired["high"])
        ratios.append((paired["high"] - paired["low"]) / (unpaired["high"] - unpaired["low"]))
    assert 0.92 <= np.mean(held) <= 0.98 and np.mean(ratios) < 0.55
