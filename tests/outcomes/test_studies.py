"""A number, and cases defined by a range, from the study file to the page and the saved model."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error

from federated import InputError, SiteError, compare_study, predict_study, run_study
from federated.cli import main
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.outcomes import Continuous
from federated.protocol.envelope_pb2 import Request
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.site.site import Site
from federated.validation.site.operations import SCORES
from tests.cohorts import MODEL, OPEN, cohort, run, setups
from tests.coordinator.test_journal import EVERYTHING, Unreliable, attempt, to_the_end
from tests.outcomes.studies import about_site_means, scores, write

DATA = scores(subjects=240, sites=4)
TESTED = 'held_out = { set = "test" }\n'
SHARED = '[model]\ncoupling = "shared"\nlam = [0.003, 0.03]\ngamma = 0.01\nmu = 4\n[validation]\nfolds = 3\n'
REGRESSION = replace(MODEL, loss="huber", coupling="shared")
PLAN = replace(EVERYTHING, criterion="r2", outcome=Continuous())


def table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def words(page):
    return re.sub(r"base64,[^\"]*|sha256-[^']*", "", page.read_text("utf-8")).replace(SCORES.holds, "")


def with_number(rows, targets=None):
    return replace(
        rows,
        labels=50 + 9 * rows.features[:, :2].sum(axis=1) if targets is None else targets,
        outcome=Continuous(),
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    more = "permutations = 2\nleave_site_out = true\n[privacy]\nmasked = true"
    rest = f'{TESTED}covariates = "age"\n{SHARED}{more}'
    path = write(tmp_path_factory.mktemp("number") / "study", DATA, rest=rest)
    return path, run_study(path, path.parent / "out")


def test_held_out_scores_are_those_of_the_saved_models_predictions(fitted):
    path, results = fitted
    predicted = np.array([row.prediction for row in predict_study(path.parent / "out", path).rows])
    tested = np.array([row["set"] == "test" for row in table(path.parent / "subjects.csv")])
    y, predicted, found = DATA.y[tested], predicted[tested], results["held_out"]
    spread = np.square(about_site_means(y, DATA.sites[tested])).sum()
    assert found["within_site_r2"] == pytest.approx(1 - np.square(y - predicted).sum() / spread, abs=1e-5)
    assert found["mean_error"] == pytest.approx(mean_absolute_error(y, predicted), rel=1e-5)
    assert found["mean_error"] < found["baseline"]["mean_error"] and results["estimate"]["lead"]["value"] > 0
    # The mean model ranks a new site's subjects, but does not know their mean.
    assert (
        results["leave_site_out"]["within_site_r2"] < -5 and results["leave_site_out"]["within_site_r"] > 0.4
    )


def scores(text):
    """The leak is an AUC whatever is predicted."""
    return text.replace("trained it with an AUC", "")


def test_the_page_speaks_of_a_number_and_what_is_shared_has_no_exact_mean(fitted):
    out = fitted[0].parent / "out"
    for page in (out / "report.html", out / "restricted/report.html"):
        text = words(page)
        assert (
            "within-site R² is" in text
            and "The target is iq." in text
            and "A linear regression on age" in text
        )
        assert "The permutation test." in text
        assert not [word for word in ("AUC", "ccuracy", "classifie", "ontrols") if word in scores(text)]
    shared, whole = json.loads((out / "results.json").read_text())["cohort"], fitted[1]["cohort"]
    assert shared["target_mean"] == round(whole["target_mean"]) != whole["target_mean"]


def test_the_commands_draft_check_predict_and_adapt(fitted, capsys, monkeypatch):
    monkeypatch.chdir(folder := fitted[0].parent)
    assert main(["init", "subjects.csv", "--target", "AGE", "--out", "drafted.toml"]) == 0
    drafted = read_settings(folder / "drafted.toml", StudySettings)
    assert (drafted.data.target, drafted.data.covariates, drafted.validation.criterion) == ("age", (), "r2")
    assert main(["check", "drafted.toml"]) == 0
    assert main(["init", "subjects.csv", "--target", "diagnosis", "--out", "x.toml"]) == 2
    (folder / "new.toml").write_text(fitted[0].read_text().replace(TESTED, 'keep = { site = "site4" }\n'))
    assert main(["adapt", "out", "new.toml"]) == main(["predict", "adapted.npz", "new.toml"]) == 0
    rows = table(folder / "predictions.csv")
    assert (
        list(rows[0]) == ["id", "site", "prediction"]
        and f"adapted to {len(rows)} subjects" in capsys.readouterr().out
    )
    assert np.mean([float(row["prediction"]) for row in rows]) == pytest.approx(
        DATA.y[DATA.sites == "site4"].mean(), abs=0.01
    )


def test_a_comparison_keeps_the_loss_and_tabulates_the_error_in_its_unit(tmp_path):
    path = write(tmp_path / "s", DATA, rest=f'{TESTED}[model]\nloss = "huber"\nlam = 0.03\ngamma = 0.01\n')
    found = compare_study(path, tmp_path / "out", models=["pooled-graphnet", "multitask-elastic_net", "gp"])
    assert [each["results"]["model"]["loss"] for each in found["models"][:2]] == ["huber"] * 2
    assert "predicts cases and controls" in found["models"][2]["reason"]
    rows = {row["model"]: row for row in table(tmp_path / "out/comparison.csv")}
    assert (
        7
        < (error := float(rows["multitask-elastic_net"]["cv_mean_error"]))
        < float(rows["site-mean"]["cv_mean_error"])
    )
    page = words(tmp_path / "out/report.html")
    assert f"{error:#.3g} (" in page and "AUC" not in scores(page)


@pytest.mark.parametrize("masked", [False, True])
def test_an_interrupted_study_ends_as_one_that_is_not(tmp_path, masked):
    def engine(name, faults=()):
        unreliable = Unreliable(tmp_path / name, faults)
        unreliable.setups = [replace(each, source=with_number(each.source)) for each in unreliable.setups]
        unreliable.sites = list(map(Site, unreliable.setups))
        return unreliable

    expected, _ = attempt(steady := engine("a"), tmp_path / "a", REGRESSION, PLAN, masked)
    faults = [steady.exchanges * tenths // 10 for tenths in (2, 5, 8)]
    found, journal = to_the_end(engine("b", faults), tmp_path / "b", REGRESSION, PLAN, masked)
    assert found == expected and journal.fits_reused and found["estimate"]["within_site_r"]["value"] > 0.5


def test_a_real_site_keeps_back_the_scores_of_a_number_that_few_differ_in():
    rare = with_number(cohort(2, 20, 20), np.arange(40.0).clip(37))
    sites = setups(
        [with_number(cohort(k, 20, 20)) for k in range(2)] + [rare], replace(OPEN, simulated=False)
    )
    plan = replace(PLAN, preparation=type(PLAN.preparation)(), permutations=0, refits=0, leave_site_out=False)
    first, _, last = run(sites, plan, REGRESSION)["sites"]
    assert first["cross_validation"]["within_site_r2"] > 0.5 and "target_mean" not in first["cohort"]
    assert "withheld" in last["cross_validation"] and "withheld" in last["cohort"]


def test_sites_must_agree_on_the_outcome_and_keep_its_first_scale():
    sites = setups([cohort(0, 9, 9), with_number(cohort(1, 9, 9))])
    with LocalEngine(sites) as engine, pytest.raises(InputError, match="differ in their kind of outcome"):
        open_cohorts(Federation(engine))
    with LocalEngine(setups([with_number(cohort(1, 9, 9))])) as engine:
        open_cohorts(federation := Federation(engine))
        federation.total(Request(targets={"deviation": 2}))
        with pytest.raises(SiteError, match="scale for the target"):
            federation.total(Request(targets={"deviation": 3}))


@pytest.mark.parametrize(
    ("control", "is_control", "said"),
    [("control = { max = 150 }", DATA.y <= 150, "150 or less"), ("", DATA.y < 220.5, "any other number")],
)
def test_a_range_defines_cases(tmp_path, control, is_control, said):
    path = write(
        tmp_path / "s",
        DATA,
        f'label = "iq"\ncase = {{ min = 220.5 }}\n{control}',
        "[model]\nlam = 0.1\ngamma = 1\n[validation]\nfolds = 0",
    )
    found, cases = run_study(path, tmp_path / "out")["cohort"], (DATA.y >= 220.5).sum()
    assert (found["cases"], found["subjects"]) == (cases, cases + is_control.sum())
    assert found["classes"] == {"label": "iq", "case": ["220.5 or more"], "control": [said]}


@pytest.mark.parametrize(
    ("outcome", "rest", "message"),
    [
        ('label = "iq"\ncase = { min = 115 }\ncontrol = { max = 115 }', "", "'115' is under both"),
        ('label = "iq"\ncase = { min = 115 }\ncontrol = [90, 120]', "", "'120' is under both"),
        ('label = "iq"\ncase = {}', "", "needs min or max"),
        ('target = "iq"\ncase = 1', "", "takes the place of label"),
        ('target = "iq"\ncovariates = "IQ"', "", "Remove it from covariates"),
        ('target = "diagnosis"', "", "is not a number"),
        ('target = "iq"', '[model]\nloss = "hinge"', 'loss = "squared"'),
        ('target = "iq"', '[model]\nclassifier = "gp"', "predicts cases and controls"),
        ('target = "iq"', '[model]\nclass_weight = "balanced"', "Remove class_weight"),
    ],
)
def test_settings_that_disagree_are_refused(fitted, outcome, rest, message):
    path, head = fitted[0].with_name("wrong.toml"), fitted[0].read_text().partition("target")[0]
    path.write_text(f"{head}{outcome}\n{rest}")
    with pytest.raises(InputError, match=message):
        run_study(path, path.with_name("unused"))
