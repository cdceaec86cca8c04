import numpy as np
import pytest

from federated.outcomes import TwoClasses
from federated.validation.layout import Layout
from federated.validation.site.draws import bootstrap, generator, stratified_folds
from federated.validation.site.search import Search


@pytest.mark.parametrize("seed", range(30))
def test_folds_differ_by_at_most_one_subject_of_each_class(seed):
    rng = np.random.default_rng(seed)
    n_folds = rng.integers(2, 8)
    is_case = rng.random(rng.integers(n_folds, 90)) < rng.choice([0, 0.1, 0.5, 1])
    folds = stratified_folds(is_case, np.arange(len(is_case)), n_folds, rng)
    for members in (folds, folds[is_case], folds[~is_case]):
        assert np.ptp(np.bincount(members, minlength=n_folds)) <= 1


@pytest.mark.parametrize("seed", range(30))
def test_groups_stay_whole_and_no_fold_is_empty(seed):
    rng = np.random.default_rng(seed)
    codes = 7 * rng.permutation(rng.integers(5, 30))
    groups = rng.permutation(np.repeat(codes, rng.integers(1, 6, len(codes))))
    folds = stratified_folds(rng.random(len(groups)) < 0.4, groups, 5, rng)
    draws = bootstrap(groups, 20, rng)
    assert set(folds) == set(range(5))
    for code in codes:
        assert len(set(folds[groups == code])) == 1
        assert (draws[groups == code] == draws[groups == code][0]).all()
    assert (draws[np.unique(groups, return_index=True)[1]].sum(axis=0) == len(codes)).all()


def test_a_resample_leaves_out_the_expected_share():
    draws = bootstrap(np.arange(200), 500, np.random.default_rng(0))
    assert (draws == 0).mean() == pytest.approx((1 - 1 / 200) ** 200, abs=0.005)


def test_draws_follow_from_the_secret_and_the_purpose():
    first, again, *others = (
        generator(*key).random()
        for key in [(b"a", "folds"), (b"a", "folds"), (b"b", "folds"), (b"a", "bootstrap")]
    )
    assert first == again
    assert first not in others


def test_no_fit_of_a_nested_search_is_scored_on_a_subject_or_a_relative_it_trained_on():
    layout, groups = Layout(folds=3, points=2, nested=True), np.arange(40) // 2
    search = Search(
        layout, TwoClasses(), np.where(np.arange(40) % 3, -1, 1), groups, n_features=1, secret=b""
    )
    for key in layout.keys:
        rows = search.training_rows(layout.split(key))
        fold, inner, point = layout.place(key)
        assert not rows[search.outer.folds == fold].any()
        assert rows.sum() > (24 if inner is None else 14)
        search.record(key, np.ones(1, np.uint8), np.where(np.isin(groups, groups[rows]), -1.0, point))
    for fold in (None, 0, 1, 2):
        predictions, nonzero = search.grid(fold)
        assert (predictions.decisions == [[0], [1]]).all()
        assert nonzero.tolist() == [3, 3]
