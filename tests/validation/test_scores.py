import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from federated.outcomes import auc
from federated.validation import scores


def sample(seed):
    rng = np.random.default_rng(seed)
    is_case = np.append(rng.random(rng.integers(10, 200)) < 0.4, [True, False])
    return (rng.normal(size=len(is_case)) + is_case).round(rng.integers(0, 4)), is_case


def test_binomial_p_values_are_those_of_table_1():
    found = [round(scores.binomial_p(correct, 106), 3) for correct in (59, 63, 66, 67, 68, 69)]
    assert found == [0.143, 0.032, 0.007, 0.004, 0.002, 0.001]


@pytest.mark.parametrize(("correct", "subjects"), [(0, 5), (5, 5), (338, 520), (50_400, 100_000)])
def test_binomial_p_is_one_sided(correct, subjects):
    expected = binomtest(correct, subjects, alternative="greater").pvalue
    assert scores.binomial_p(correct, subjects) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_unmerged_counts_give_the_exact_auc_and_curve(seed):
    values, is_case = sample(seed)
    _, counts = auc.merged_bins(values, is_case, 1)
    assert auc.auc_from_counts(counts) == pytest.approx(roc_auc_score(is_case, values))
    false_rate, true_rate, _ = roc_curve(is_case, values, drop_intermediate=False)
    expected = np.interp(auc.ROC_RATES, false_rate, true_rate)
    np.testing.assert_allclose(auc.roc_from_counts(counts), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_no_bin_is_below_the_minimum_and_nobody_is_lost(seed):
    values, is_case = sample(seed)
    least = 1 + seed % 9
    means, counts = auc.merged_bins(values, is_case, least)
    assert counts.sum(axis=1).tolist() == [(~is_case).sum(), is_case.sum()]
    assert counts.sum(axis=0).min() >= least
    assert (np.diff(means) > 0).all()
    slots = auc.common_histogram(means, counts).sum(axis=0)
    assert slots[slots > 0].min() >= least
    assert slots.sum() == len(values)


def test_too_few_subjects_give_no_bins():
    means, counts = auc.merged_bins(np.arange(4.0), np.arange(4) > 1, 5)
    assert not auc.common_histogram(means, counts).any()
    assert auc.auc_from_counts(counts) is None
    assert auc.roc_from_counts(counts) is None


@pytest.mark.parametrize("scale", [1e-3, 1, 10])
def test_summed_histograms_give_the_auc_of_the_pooled_scores(scale):
    sites = [(scale * (values + k / 3), is_case) for k, (values, is_case) in enumerate(map(sample, range(6)))]
    total = sum(auc.common_histogram(*auc.merged_bins(*site, 5)) for site in sites)
    values, is_case = map(np.concatenate, zip(*sites, strict=True))
    assert auc.auc_from_counts(total) == pytest.approx(roc_auc_score(is_case, values), abs=0.01)


def test_stability_follows_its_definition():
    a, b, empty = (np.isin(np.arange(10), members) for members in ([0, 1, 2, 3], [2, 3], []))

    def stability(*supports):
        return scores.stability(np.packbits(supports, axis=1), 10)

    assert stability(a, b) == pytest.approx((2 - 4 * 2 / 10) / 4)
    assert stability(a, a) == pytest.approx(1 - 4 / 10)
    assert stability(a, b, empty) == pytest.approx(0.3 / 3)
    assert stability(empty, empty) == 0
