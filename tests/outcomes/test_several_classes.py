"""Three or more classes, against scikit-learn's scores and against the models of two."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from federated import (
    InputError,
    MultisiteSVC,
    MultisiteSVCCV,
    adapt_study,
    compare_study,
    predict_study,
    run_study,
)
from federated.cli import main
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.outcomes import SeveralClasses
from federated.outcomes.outcome import Predictions
from federated.site.site import Site
from tests.cohorts import MODEL, cohort, setups
from tests.coordinator.test_journal import EVERYTHING, Unreliable, attempt, to_the_end
from tests.outcomes.studies import add_columns, scores, write
from tests.outcomes.test_studies import TESTED, table, words
from tests.reference import COUPLINGS

DATA, NAMES = scores(subjects=360), np.array(["combined", "control", "inattentive"])
X, SITES, OUTCOME = DATA.X, DATA.sites, SeveralClasses(tuple(NAMES.tolist()))
_CODES = ((X - X.mean(axis=0))[:, [0, 20, 40]] + np.random.default_rng(0).normal(0, 0.08, (360, 3))).argmax(
    axis=1
)
CODES = np.where((SITES == "site3") & (_CODES == 2), 1, _CODES)  # that site lacks a class
Y = NAMES[CODES]
CLASSES = 'label = "dx"\nclasses = { inattentive = 2, control = 1, combined = [0, 7] }'
SHARED = '[model]\ncoupling = "shared"\nloss = "logistic"\nlam = [0.003, 0.03]\ngamma = 0.003\nmu = 1\n'


def class_aucs(codes, decisions, sites):
    def auc(c):
        rows = [own for site in set(sites) if c in codes[own := sites == site]]
        return np.average(
            [roc_auc_score(codes[own] == c, decisions[own, c]) for own in rows], weights=np.sum(rows, 1)
        )

    return [auc(c) for c in range(3)]


@pytest.mark.parametrize("coupling", [*COUPLINGS, "shared"])
def test_each_class_has_the_model_of_it_against_the_rest(coupling):
    model = MultisiteSVC(
        coupling=coupling, penalty="graphnet", atlas=DATA.simulated.centres, class_weight="balanced"
    )
    alone = [(model.fit(X, name == Y, SITES).decision_function(X, SITES), model.objective_) for name in NAMES]
    model.fit(X, Y, SITES)
    assert model.coef_.shape == (3, 3, 45) and model.gap_ <= model.tol
    np.testing.assert_allclose(
        model.decision_function(X, SITES).T, [values for values, _ in alone], atol=1e-9
    )
    assert model.coupling == "pooled" or "inattentive" not in model.predict(X, SITES)[SITES == "site3"]
    assert model.objective_ == pytest.approx(sum(objective for _, objective in alone))
    assert model.score(X, Y, sites=SITES) > 0.6


def test_held_out_intervals_hold_the_true_mean_auc():
    rng = np.random.default_rng(0)

    def predictions(subjects, shares):
        codes = rng.choice(3, subjects, p=shares)
        decisions = rng.normal(size=(subjects, 3)) + np.eye(3)[codes]
        decisions -= decisions.mean(axis=1, keepdims=True)
        return Predictions(decisions[None], codes + 1, np.arange(subjects), np.zeros(subjects, dtype=int))

    true, held = OUTCOME.score_values(OUTCOME.score_sums(predictions(30_000, [1 / 3] * 3)))[0].item(), []
    for _ in range(200):
        parts = [predictions(50, shares) for shares in ([0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.5, 0.5, 0])]
        values = OUTCOME.figures([sum(OUTCOME.tally(p, p.targets, 5)[0] for p in parts)], True)
        found = OUTCOME.intervals(sum(OUTCOME.interval_sums(p, p) for p in parts), values, values, 0, 0)[0]
        held.append(found["within_site_auc"]["low"] <= true <= found["within_site_auc"]["high"])
    assert 0.91 <= np.mean(held) <= 0.985


def test_classes_that_follow_only_the_site_score_at_chance():
    rng, found = np.random.default_rng(0), []
    shares = {"site1": [0.8, 0.1, 0.1], "site2": [0.1, 0.8, 0.1], "site3": [0.2, 0, 0.8]}
    shifted = X + np.unique(SITES, return_inverse=True)[1][:, None] * rng.normal(size=45)
    for _ in range(5):
        y = [rng.choice(3, p=shares[site]) for site in SITES]
        search = MultisiteSVCCV(coupling="pooled", lam=0.003, gamma=[0.01, 1], cv=3).fit(shifted, y, SITES)
        found.append(search.auc_)
        assert search.results_["estimate"]["accuracy"]["value"] > 0.65
    assert np.mean(found) == pytest.approx(0.5, abs=0.04)


def test_an_estimator_gives_probabilities_and_adapts_to_a_site_that_lacks_a_class():
    old, search = (
        SITES != "site3",
        MultisiteSVCCV(coupling="shared", loss="logistic", lam=0.003, gamma=0.003, mu=1),
    )
    search.set_params(nested=True, cv=3).fit(X[old], Y[old], SITES[old])
    adapted = search.adapt(X[~old], Y[~old], "site3")
    assert (adapted.coef_[2, 2] == search.mean_coef_[2]).all() and (
        adapted.coef_[2, 0] != search.mean_coef_[0]
    ).any()
    chances = adapted.predict_proba(X, SITES)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(chances.argmax(axis=1) == CODES) > 0.6 and search.auc_ > 0.7


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    checks = "[validation]\nfolds = 3\npermutations = 1\nrefits = 2\nleave_site_out = true"
    path = write(
        tmp_path_factory.mktemp("classes") / "s",
        DATA,
        CLASSES,
        f'{TESTED}covariates = "age"\n{SHARED}{checks}',
    )
    add_columns(path.parent / "subjects.csv", dx=CODES)
    return path, run_study(path, path.parent / "out")


def test_held_out_scores_are_those_of_the_saved_models_predictions(fitted):
    path, results = fitted
    rows, found = predict_study(path.parent / "out", path).rows, results["held_out"]
    tested = np.array([row["set"] == "test" for row in table(path.parent / "subjects.csv")])
    decisions = np.array([[row.decision[name] for name in NAMES] for row in rows])[tested]
    called = np.array([row.prediction for row in rows])[tested]
    assert found["confusion"] == confusion_matrix(Y[tested], called).tolist()
    np.testing.assert_allclose(found["class_auc"], class_aucs(CODES[tested], decisions, SITES[tested]))
    assert found["within_site_auc"] == pytest.approx(np.mean(found["class_auc"]))
    assert results["estimate"]["lead"]["low"] > 0 and results["leave_site_out"]["within_site_auc"] > 0.7
    assert (
        results["permutation_test"]["null"][0] < 0.62 and max(results["selection_frequency"]["counts"]) == 2
    )


def test_what_is_shared_does_not_show_the_site_that_lacks_a_class(fitted):
    out = fitted[0].parent / "out"
    shared = json.loads((out / "results.json").read_text())
    assert "withheld" in shared["sites"][2]["cohort"] and shared["cohort"]["one_class_models"] is None
    counts = [shared["cohort"]["class_sizes"], *shared["cross_validation"]["confusion"]]
    assert not np.any(np.array(counts) % 10) and np.any(np.array(fitted[1]["cohort"]["class_sizes"]) % 10)
    for page in (words(out / "report.html"), words(out / "restricted/report.html")):
        assert (
            "Called inattentive" in page and "combined (0 or 7)" in page and "could not be drawn" not in page
        )


def test_the_commands_draft_check_compare_predict_and_adapt(fitted, capsys, monkeypatch):
    monkeypatch.chdir(folder := fitted[0].parent)
    assert main(["init", "subjects.csv", "--classes", "0", "1", "2", "--out", "drafted.toml"]) == 0
    assert main(["check", "drafted.toml"]) == 0 and "site3 has nobody of class 2" in capsys.readouterr().out
    (folder / "new.toml").write_text(fitted[0].read_text().replace(TESTED, 'keep = { site = "site3" }\n'))
    assert adapt_study("out", "new.toml", "adapted.npz").weights.shape == (3, 45)
    assert main(["predict", "out", "new.toml", "--out", "unadapted.csv"]) == 0
    assert "Called control" in capsys.readouterr().out
    assert main(["predict", "adapted.npz", "new.toml"]) == 0
    assert "Called control" not in capsys.readouterr().out  # since it was adapted to all of them
    rows = table(folder / "predictions.csv")
    assert list(rows[0])[2:] == [
        "prediction",
        *(f"{kind}_{name}" for kind in ("decision", "probability") for name in NAMES),
    ]
    assert (
        roc_auc_score(CODES[SITES == "site3"] == 0, [float(row["decision_combined"]) for row in rows]) > 0.7
    )
    (folder / "two.toml").write_text(
        fitted[0].read_text().partition("[model]")[0] + "[model]\nlam = 0.01\ngamma = 0.01"
    )
    compare_study("two.toml", "compared", models=["separate-graphnet", "multitask-elastic_net"])
    assert float(table(folder / "compared/comparison.csv")[1]["cv_within_site_auc"]) > 0.7


def with_classes(rows, outcome=OUTCOME):
    return replace(rows, labels=(1 + rows.features[:, 3:6].argmax(axis=1)).astype(np.int8), outcome=outcome)


def test_an_interrupted_study_ends_as_one_that_is_not(tmp_path):
    def engine(name, faults=()):
        unreliable = Unreliable(tmp_path / name, faults)
        unreliable.setups = [replace(each, source=with_classes(each.source)) for each in unreliable.setups]
        unreliable.sites = list(map(Site, unreliable.setups))
        return unreliable

    study = replace(MODEL, coupling="shared"), replace(EVERYTHING, permutations=0, outcome=OUTCOME)
    expected, _ = attempt(steady := engine("a"), tmp_path / "a", *study)
    faults = [steady.exchanges * tenths // 10 for tenths in (2, 5, 8, 10)]
    found, journal = to_the_end(engine("b", faults), tmp_path / "b", *study)
    assert found == expected and journal.fits_reused and found["estimate"]["within_site_auc"]["value"] > 0.7


def test_sites_must_name_the_same_classes():
    sites = setups(
        [with_classes(cohort(0, 9, 9)), with_classes(cohort(1, 9, 9), SeveralClasses(tuple("abc")))]
    )
    with (
        LocalEngine(sites) as engine,
        pytest.raises(InputError, match="differ in their names of the classes"),
    ):
        open_cohorts(Federation(engine))


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("classes = [0, 1]", "from 3 to 20"),
        ("classes = [0, 1, 3]", "in none of the classes"),
        ("classes = [0, 1, 2, 3]", "No training subject is of class '3'"),
        ("classes = { a = 0, b = { min = 1 }, c = 2 }", "'2' is under both b and c"),
        ("classes = [0, 1, 2]\ncase = 1", "takes the place of case"),
        ('classes = [0, 1, 2]\n[model]\nloss = "huber"', "huber loss is not for the classes"),
        ('classes = [0, 1, 2]\n[model]\nclassifier = "gp"', "predicts cases and controls"),
    ],
)
def test_settings_that_disagree_are_refused(fitted, outcome, message):
    path = fitted[0].with_name("wrong.toml")
    path.write_text(fitted[0].read_text().partition("classes")[0] + outcome)
    with pytest.raises(InputError, match=message):
        run_study(path, path.with_name("unused"))
