import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from federated.outcomes.auc import resampled_scores


@pytest.mark.parametrize("seed", range(6))
def test_scores_are_scikit_learns_on_the_repeated_subjects(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.integers(15, 50)
    is_case, folds = rng.random(subjects) < 0.4, rng.integers(3, size=subjects)
    decisions = (rng.normal(size=(3, subjects)) + is_case).round(seed % 3)  # with ties and zeros
    draws = rng.poisson(1, (subjects, 4)).astype(np.uint8)
    auc, accuracy = resampled_scores(decisions, is_case, folds, draws)
    for resample, model in np.ndindex(auc.shape):
        rows = np.repeat(np.arange(subjects), draws[:, resample])
        parts = [part for fold in range(3) if len(set(is_case[part := rows[folds[rows] == fold]])) == 2]
        expected = np.mean([roc_auc_score(is_case[part], decisions[model, part]) for part in parts])
        assert auc[resample, model] == pytest.approx(expected)
        assert accuracy[resample, model] == pytest.approx(
            accuracy_score(is_case[rows], decisions[model, rows] > 0)
        )


def test_one_class_has_an_accuracy_but_no_auc():
    auc, accuracy = resampled_scores(
        np.array([[-1.0, -1.0, 1.0, -2.0]]), np.zeros(4, bool), np.arange(4) % 2, np.ones((4, 1), np.uint8)
    )
    assert np.isnan(auc.item())
    assert accuracy.item() == 0.75


def test_offsets_between_folds_do_not_count():
    is_case, folds = np.array([0, 0, 0, 1, 0, 1, 1, 1], bool), np.repeat([0, 1], 4)
    auc, _ = resampled_scores(folds[None] * 1.0, is_case, folds, np.ones((8, 1), np.uint8))
    assert auc.item() == 0.5
