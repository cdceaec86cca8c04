"""The figures that come from sums, against the same figures worked out from every subject's decision."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from federated.analyses.linear.site.fits import Fits
from federated.engines.local import LocalEngine
from federated.errors import InputError
from federated.validation.coordinator.scores import RESAMPLES
from federated.validation.coordinator.selection import best_points
from federated.validation.plan import Plan
from federated.validation.site.draws import bootstrap, generator
from tests.cohorts import FEATURES, MODEL, cohort, run, setups

COHORTS = [cohort(0, 45, 30, held_out=20), cohort(1, 25, 45, held_out=25), cohort(2, 26, 0, held_out=6)]
PLAN = Plan(lam=(5.0, 0.3, 0.1, 0.01), gamma=(1.0, 0.01), folds=3)


def study(plan, cohorts=COHORTS):
    """The results, and the sites as their owner sees them."""
    engine = LocalEngine(setups(cohorts))
    return run(None, plan, engine=lambda _: engine), engine.sites


@pytest.fixture(scope="module")
def plain():
    return study(PLAN)


def pairwise_auc(predictions, weights=None):
    """Per grid point, by comparing every case with every control of its fold."""
    weights = np.ones(len(predictions.folds)) if weights is None else weights
    aucs = []
    for fold in set(predictions.folds):
        cases, controls = (
            (predictions.folds == fold) & ((predictions.targets > 0) == c) for c in (True, False)
        )
        pairs = np.outer(weights[cases], weights[controls]).astype(float)
        if pairs.any():
            gaps = predictions.decisions[:, cases, None] - predictions.decisions[:, None, controls]
            aucs.append(((np.sign(gaps) + 1) / 2 * pairs).sum(axis=(1, 2)) / pairs.sum())
    return np.mean(aucs, axis=0) if aucs else None


def within_site_auc(levels, weights=(None, None, None)):
    aucs = [
        (auc, len(p.folds))
        for p, w in zip(levels, weights, strict=True)
        if (auc := pairwise_auc(p, w)) is not None
    ]
    return np.average([auc for auc, _ in aucs], axis=0, weights=[size for _, size in aucs])


def test_cross_validated_figures(plain):
    results, sites = plain
    levels = [site.evaluation.search.grid()[0] for site in sites]
    expected, best = within_site_auc(levels), results["search"]["best_cell"]
    np.testing.assert_allclose([point["within_site_auc"] for point in results["search"]["cells"]], expected)
    assert expected[best] == pytest.approx(expected.max())
    assert expected[0] == 0.5 < 0.65 < expected[best]
    assert (results["model"]["lam"], results["model"]["gamma"]) == PLAN.points[best][:2]

    found = results["cross_validation"]
    is_case = np.concatenate([level.targets > 0 for level in levels])
    values = np.concatenate([level.decisions[best] for level in levels])
    balanced = [balanced_accuracy_score(level.targets > 0, level.decisions[best] > 0) for level in levels[:2]]
    shares = np.concatenate([np.full(len(level.folds), np.mean(level.targets > 0)) for level in levels])
    assert (found["subjects"], found["subjects_in_auc"]) == (120, 100)
    assert found["accuracy"] == pytest.approx(np.mean((values > 0) == is_case))
    assert found["balanced_score"] == pytest.approx(np.average(balanced, weights=[55, 45]))
    assert found["auc"] == pytest.approx(roc_auc_score(is_case, values), abs=0.02)
    assert found["baseline"]["accuracy"] == pytest.approx(np.mean((shares > 0.5) == is_case))
    assert found["baseline"]["auc"] == pytest.approx(roc_auc_score(is_case, shares))
    assert np.mean(found["within_site_roc"]) == pytest.approx(found["within_site_auc"], abs=0.04)
    assert "binomial_p" not in found
    assert results["sites"][0]["cross_validation"]["stability"] == pytest.approx(found["stability"])
    assert results["sites"][2]["cross_validation"]["within_site_auc"] is None


def test_the_corrected_estimate_chooses_in_the_bag_and_scores_out_of_it(plain):
    results, sites = plain
    levels = [site.evaluation.search.outer for site in sites]
    draws = [bootstrap(p.groups, RESAMPLES, generator(bytes([k]), "bootstrap")) for k, p in enumerate(levels)]
    sparsity = np.array([point["sparsity"] for point in results["search"]["cells"]])
    left_out = []
    for b in range(RESAMPLES):
        (winner,) = best_points(
            within_site_auc(levels, [d[:, b] for d in draws])[None], sparsity, PLAN.points
        )
        left_out.append(within_site_auc(levels, [d[:, b] == 0 for d in draws])[winner])
    found = results["estimate"]["within_site_auc"]
    assert found["value"] == pytest.approx(np.mean(left_out))
    assert found["low"] < found["value"] < found["high"]


def test_no_mixed_auc_comes_from_bins_too_coarse_to_give_it():
    results, _ = study(PLAN, [cohort(k, 30, 30, held_out=9) for k in range(3)])
    found = results["held_out"]
    assert (found["subjects"], found["auc"], found["roc"]) == (27, None, None)
    assert found["within_site_auc"] > 0.5 and results["cross_validation"]["auc"] > 0.5


def test_held_out_figures(plain):
    results, sites = plain
    truth, values = [], []
    for site, subjects in zip(sites, COHORTS, strict=True):
        final = site.part(Fits).final
        truth.append(subjects.labels[subjects.held_out] > 0)
        values.append(subjects.features[subjects.held_out] @ final.weights + final.intercept)
    correct = int(np.sum(np.concatenate(truth) == (np.concatenate(values) > 0)))
    auc = np.average([roc_auc_score(truth[k], values[k]) for k in (0, 1)], weights=[20, 25])
    found = results["held_out"]
    assert (found["subjects"], found["correct"]) == (51, correct)
    majority = round(51 * found["baseline"]["accuracy"])
    assert binomtest(majority, 51, alternative="greater").pvalue < 0.05 and found["binomial_p"] is None
    assert found["within_site_auc"] == pytest.approx(auc)
    assert found["intervals"]["within_site_auc"]["low"] < auc < found["intervals"]["within_site_auc"]["high"]
    nonzero = sum(np.count_nonzero(site.part(Fits).final.weights) for site in sites)
    assert results["model"]["sparsity"] == nonzero / (3 * FEATURES) > 0


def test_held_out_labels_change_nothing_but_the_held_out_scores(plain):
    flipped = [replace(c, labels=np.where(c.held_out, -c.labels, c.labels)) for c in COHORTS]
    results, _ = study(PLAN, flipped)
    for part in ("search", "estimate", "cross_validation"):
        assert results[part] == plain[0][part]
    assert results["model"]["objective"] == plain[0]["model"]["objective"]
    assert results["held_out"]["correct"] == 51 - plain[0]["held_out"]["correct"]


def test_each_outer_fold_is_predicted_by_the_winner_of_its_inner_folds():
    results, sites = study(replace(PLAN, nested=True))
    searches, chosen = [site.evaluation.search for site in sites], results["search"]["cell_of_fold"]
    for fold, point in enumerate(chosen):
        inner = within_site_auc([search.inner[fold] for search in searches])
        assert inner[point] == pytest.approx(inner.max())
    picked = [
        replace(p, decisions=np.array([[p.decisions[chosen[fold], row] for row, fold in enumerate(p.folds)]]))
        for p in (search.outer for search in searches)
    ]
    assert results["estimate"]["method"] == "nested"
    assert results["estimate"]["within_site_auc"]["value"] == pytest.approx(within_site_auc(picked).item())
    assert results["search"]["fits"] == 8 * (3 + 9)


def test_accuracy_can_be_the_criterion():
    search = study(replace(PLAN, criterion="accuracy"))[0]["search"]
    accuracies = [point["accuracy"] for point in search["cells"]]
    assert accuracies[search["best_cell"]] == pytest.approx(max(accuracies))


def test_ties_go_to_the_sparser_model_and_then_to_the_stronger_penalty():
    points = [(0.1, 1.0), (0.2, 1.0), (0.4, 1.0), (0.8, 1.0)]
    scores = np.array([[0.7 + 1e-15, 0.7, 0.6, 0.6], [0.5, 0.5, 0.5, 0.5], [0.9, 0.5, 0.5, 0.5]])
    assert best_points(scores, np.array([9, 4, 0, 0]), points).tolist() == [1, 3, 0]
    assert best_points(scores, np.array([2, 4, 3, 3]), points).tolist() == [0, 0, 0]


def test_without_an_effect_the_best_cell_flatters_and_the_estimate_does_not():
    """The sites' shares of cases differ, so knowing the site alone gives a high mixed AUC."""
    plan, best, corrected, verdicts = replace(PLAN, lam=(0.4, 0.2, 0.1, 0.01)), [], [], 0
    for seed in range(30):
        results = run(setups([cohort(seed, 36, 12, effect=0), cohort(99 + seed, 12, 36, effect=0)]), plan)
        best.append(results["cross_validation"]["within_site_auc"])
        corrected.append(results["estimate"]["within_site_auc"]["value"])
        verdicts += results["estimate"]["within_site_auc"]["low"] > 0.5
        assert results["cross_validation"]["baseline"]["auc"] == 0.75
    assert np.mean(best) > np.mean(corrected) + 0.02
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.035)
    assert verdicts <= 2


@pytest.mark.parametrize(
    ("cohorts", "plan", "message"),
    [
        ([cohort(0, 9, 9), cohort(1, 3, 3)], replace(PLAN, folds=7), "site1.*too few.*7 folds"),
        ([cohort(0, 3, 2)], replace(PLAN, folds=5, nested=True), "too few.*nested"),
        ([replace(cohort(0, 9, 9), groups=np.arange(18) % 2)], PLAN, "too few.*groups"),
        ([cohort(0, 9, 0), cohort(1, 0, 9)], PLAN, "No fold at any site"),
        ([cohort(0, 9, 0), cohort(1, 9, 0)], PLAN, "All 18 training subjects are controls"),
        ([cohort(0, 9, 9), cohort(1, 2, 2)], PLAN, "site1.*fewer than 5"),
        ([cohort(0, 9, 9), replace(cohort(1, 9, 9), features=np.ones((18, 6)))], PLAN, "6 at site 'site1'"),
        (
            [replace(cohort(0, 9, 9), names_digest=d) for d in ("a", "", "b")],
            PLAN,
            "'site0' against site 'site2'",
        ),
    ],
)
def test_sites_that_cannot_be_used_are_refused_before_any_fit(cohorts, plan, message, monkeypatch):
    monkeypatch.setattr(
        "federated.analyses.linear.coordinator.fitter.solve", lambda *_, **__: pytest.fail("a fit began")
    )
    with pytest.raises(Exception, match=message) as raised:
        run(setups(cohorts), plan, MODEL)
    assert isinstance(raised.value, InputError) or raised.value.is_input_error
