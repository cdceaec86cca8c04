import numpy as np
import pytest
from sklearn.linear_model import Ridge

from federated.analyses.blocks.weighting import RIDGE, from_other_folds, products, subsets, weigh


def totals_of(decisions, targets, folds, sites):
    return sum(products(decisions[:, rows], targets[rows], folds[rows], 4, centred=True) for rows in sites)


@pytest.mark.parametrize("seed", range(5))
def test_sums_give_the_non_negative_ridge_regression_of_the_pooled_rows(seed):
    rng, folds, sites = np.random.default_rng(seed), np.arange(400) % 4, (slice(160), slice(160, None))
    targets = rng.normal(size=400)
    plain = rng.normal(size=(4, 400)) + np.outer([0.8, 0.4, 0.1, -0.3], targets)
    cells = 2 * folds + (np.arange(400) >= 160)
    decisions = plain * [[1e-3], [1], [50], [2]] + rng.normal(size=(4, 8))[:, cells]
    rows = np.vstack([decisions, targets])
    rows -= np.array([rows[:, cells == cell].mean(axis=1) for cell in cells]).T
    deviations = rows[:-1].std(axis=1)
    expected = Ridge(RIDGE * 400, positive=True, tol=1e-12).fit(rows[:-1].T / deviations, rows[-1]).coef_
    shares, slopes = weigh(totals_of(decisions, targets, folds, sites), (0, 1, 2, 3), is_number=True)
    assert shares[0] > shares[1] > shares[3] == 0
    np.testing.assert_allclose(shares, expected / expected.sum(), atol=1e-5)
    joined = slopes @ rows[:-1]
    assert joined @ (rows[-1] - joined) == pytest.approx(0, abs=1e-8)


def test_a_block_alone_keeps_its_decisions_and_a_constant_one_gets_no_weight():
    targets = np.random.default_rng(0).choice([-1.0, 1.0], 40)
    decisions = np.array([3 * targets + np.arange(40) / 9, np.full(40, 0.7)])
    totals = totals_of(decisions, targets, np.arange(40) % 4, [slice(None)])
    np.testing.assert_allclose(weigh(totals, (0, 1), is_number=False), [[1, 0], [1, 0]])
    np.testing.assert_allclose(weigh(totals, (1,), is_number=False), [[0, 1], [0, 1]])


def test_the_other_folds_then_say_what_fits_without_the_fold_would():
    """This is exact when a fit is the sum of its subjects' features times their targets."""
    rng, folds = np.random.default_rng(0), np.arange(50) % 5
    terms = rng.normal(size=(50, 7)) * rng.normal(size=(50, 1))

    def score(fold, *without):
        return terms[folds == fold].sum(axis=0) @ terms[~np.isin(folds, [fold, *without])].sum(axis=0)

    nested = sum(score(fold, 2) for fold in (0, 1, 3, 4))
    assert 3 * from_other_folds(np.array([score(fold) for fold in range(5)]), 2) == pytest.approx(nested)


def test_no_subset_is_scored_twice():
    assert [len(subsets(count)) for count in (1, 2, 3, 4)] == [1, 3, 7, 9]
