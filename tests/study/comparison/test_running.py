import csv
import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from federated import InputError, compare_study, predict_study, run_study
from federated.analyses.gp.inference.model import MAX_SUBJECTS
from federated.cli import main
from federated.report.comparison.table import rows
from federated.results.comparison import finished, read
from tests.consortium.deployment import edit
from tests.study.comparison.studies import SETTINGS, check_same_folds

PAPER = [f"{penalty} ({norm})" for norm in ("ℓ1", "ℓ1/ℓ1", "ℓ1/ℓ2") for penalty in ("EN", "GN", "FL", "TV")]


def reasons(comparison):
    return {entry["name"]: entry["reason"] for entry in comparison["models"] if not entry["results"]}


def add_column(study, name, value_of):
    with (path := study.with_name("subjects.csv")).open(newline="") as file:
        table = [row | {name: value_of(number, row)} for number, row in enumerate(csv.DictReader(file))]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([table[0], *(row.values() for row in table)])


def test_the_rows_are_the_papers_and_then_ours(whole):
    labels = [row.label for row in rows(whole.comparison)]
    assert labels == [*PAPER, "EN (shared)", "Gaussian process", "Site majority"]
    assert read(whole.out / "restricted") == whole.comparison and not reasons(whole.comparison)
    assert not list(whole.out.rglob("checkpoints"))
    assert [page.name for page in whole.out.rglob("*.html")] == ["report.html"] * 2


def test_every_model_trains_on_the_same_folds_of_data_that_are_read_once(whole):
    assert len(whole.trained) == 14
    check_same_folds(whole.trained, folds=3)
    assert sorted(whole.reads) == ["site1", "site2", "site3"]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        (
            "pooled-fused_lasso",
            'coupling = "pooled"\npenalty = "fused_lasso"\nlam = [0.06, 0.02]\ngamma = 0.004',
        ),
        ("shared-elastic_net", 'coupling = "shared"\nloss = "squared_hinge"\nclass_weight = "balanced"'),
        ("gp", 'classifier = "gp"'),
    ],
)
def test_a_compared_model_is_what_fit_gives(whole, study, tmp_path, name, model):
    edit(study, "lam = [0.06, 0.02]\ngamma = 0.004", model)
    alone, compared = run_study(study, tmp_path / "fit"), finished(whole.comparison)[name]
    for part in ("estimate", "cross_validation", "held_out", "search", "sites"):
        assert compared[part] == alone[part]
    assert compared["model"] | {"id": ""} == alone["model"] | {"id": ""}
    assert set(compared) - set(alone) == {"settings_digest"}


def test_each_model_predicts_and_its_held_out_row_is_scikit_learns(whole):
    with whole.study.with_name("subjects.csv").open(newline="") as file:
        truth = {row["id"]: row["diagnosis"] for row in csv.DictReader(file) if row["set"] == "test"}
    for row in rows(whole.comparison)[:14]:
        found = [p for p in predict_study(whole.out / f"{row.name}.json", whole.study).rows if p.id in truth]
        sites = [[p for p in found if p.site == name] for name in {p.site for p in found}]
        aucs = [roc_auc_score([truth[p.id] == "case" for p in at], [p.decision for p in at]) for at in sites]
        assert row.held_out.headline["value"] == pytest.approx(
            np.average(aucs, weights=list(map(len, sites)))
        )
        assert row.held_out.second["value"] == np.mean([p.prediction == truth[p.id] for p in found])


def test_progress_names_each_model_and_the_slow_penalties_come_last(whole):
    stages = [stage for stage, done, _ in whole.steps if stage.startswith("Fitting") and not done]
    assert stages[0] == "Fitting the final model, 1 of 14: pooled-elastic_net"
    assert [bool(re.search("lasso|variation", stage)) for stage in stages] == [False] * 8 + [True] * 6


def test_a_model_that_cannot_run_is_a_row_that_says_why(study, tmp_path, monkeypatch, capsys):
    edit(study, 'atlas = "nodes.csv"', "")
    edit(study, "[data]", '[data]\ngroup = "family"')
    add_column(study, "family", lambda number, _: number % 140)
    monkeypatch.setitem(MAX_SUBJECTS, "ep", 10)
    assert main(["compare", str(study), "--out", str(tmp_path / "out")]) == 0
    comparison, printed = read(tmp_path / "out"), capsys.readouterr().out
    why = reasons(comparison)
    assert set(finished(comparison)) == {"separate-elastic_net", "multitask-elastic_net"} and len(why) == 12
    assert "Give an atlas" in why["multitask-graphnet"] and "more than 10 training subjects" in why["gp"]
    assert all("more than one site" in why[f"{coupling}-elastic_net"] for coupling in ("pooled", "shared"))
    assert re.search(r"^gp +not run", printed, re.MULTILINE) and "Not run: gp: At sites" in printed
    assert not list((tmp_path / "out").rglob("checkpoints"))
    with pytest.raises(InputError, match=r"(?s)No model could run.*one site.*gp: At sites"):
        compare_study(study, tmp_path / "out", models=["shared", "gp"])
    assert read(tmp_path / "out") == comparison


def test_a_fault_in_the_whole_file_is_an_error_before_any_work(study, tmp_path):
    edit(study, "folds = 3", "folds = 1")
    with pytest.raises(InputError, match=r"study\.toml: The number of folds"):
        compare_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_covariates_row_is_the_hardest_of_the_models_baselines(study, tmp_path):
    noise = np.random.default_rng(0).normal(size=150)
    add_column(study, "age", lambda number, row: (row["diagnosis"] == "case") + noise[number])
    edit(study, "[data]", '[data]\ncovariates = ["age"]')
    comparison = compare_study(
        study, tmp_path / "out", models=["multitask-elastic_net", "pooled-elastic_net", "gp"]
    )
    own = [
        found["confounds"]["estimate"]["within_site_auc"]["value"] for found in finished(comparison).values()
    ]
    *models, _, alone = rows(comparison)
    assert alone.name == "covariates-only" and alone.cross_validation.headline["value"] == max(own) > 0.6
    assert (
        alone.held_out.headline["low"] < alone.held_out.headline["value"]
        and alone.held_out.binomial_p is None
    )
    # The next model must get the connectomes again, not the covariates.
    assert all(row.cross_validation.headline["value"] > 0.8 for row in models)


def test_with_no_folds_only_the_held_out_set_is_shown(study, tmp_path, capsys):
    edit(study, SETTINGS, "[model]\nlam = 0.02\ngamma = 0.004\n[validation]\nfolds = 0\n")
    assert main(["compare", str(study), f"--out={tmp_path / 'out'}", "--models=elastic_net,gp"]) == 0
    printed = capsys.readouterr().out
    assert "Held-out set" in printed and "Cross-validation" not in printed and "highest" not in printed
    assert list(reasons(read(tmp_path / "out"))) == ["shared-elastic_net"]
