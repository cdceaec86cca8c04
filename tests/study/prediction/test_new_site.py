"""A saved model at the sites that trained it, and at one that did not."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import ConnectivityMeasure
from scipy.stats import zscore

from federated import InputError, MultisiteSVC, predict_study, run_study
from federated.cli import main
from federated.simulation import simulate
from federated.study.prediction import adapt_study
from tests.site_files import Folder, series

STUDY = simulate(regions=10, sites=4, subjects=200, effect=0.3, seed=1)
X, Y, SITES = STUDY.features, STUDY.labels, STUDY.sites
AGES = np.random.default_rng(0).uniform(8, 30, (len(Y), 1)).round(2)
NEW = SITES == "site4"
STEPS = dict.fromkeys(["tangent", "remove_covariates", "combat", "standardize"], True)
MODEL = {"coupling": "shared", "loss": "logistic", "lam": 0.01, "gamma": 0.1, "mu": 0.1, "tol": 1e-6}


def write_study(name, rows, diagnosed=None, model=MODEL, site="site"):
    """The features are columns of the subject table, so that the estimator sees the very same numbers."""
    with Path(f"{name}.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "site", "dx", "age", *(f"edge{j}" for j in range(X.shape[1]))])
        for count, i in enumerate(np.flatnonzero(rows)):
            diagnosis = Y[i] if diagnosed is None or count < diagnosed else ""
            writer.writerow([i, SITES[i], diagnosis, AGES[i, 0], *X[i].tolist()])
    data = {"subjects": f"{name}.csv", "id": "id", "site": site, "label": "dx", "case": 1, "control": 0}
    data |= {"kind": "features", "columns": "edge*", "covariates": "age"}
    lines = ['engine = "local"']
    for title, table in {"data": data, "features": STEPS, "model": model, "validation": {"folds": 0}}.items():
        lines += [f"[{title}]", *(f"{key} = {json.dumps(v)}" for key, v in table.items() if v is not None)]
    Path(f"{name}.toml").write_text("\n".join(lines))
    return f"{name}.toml"


def decisions(model, study):
    return [row.decision for row in predict_study(model, study).rows]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run_study(write_study(str(folder / "old"), ~NEW), folder / "results")
    shutil.copy(next(folder.rglob("mean-*.npz")), folder / "mean.npz")
    return folder


@pytest.fixture(autouse=True)
def inside(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def svc():
    return MultisiteSVC(**MODEL, **STEPS).fit(X[~NEW], Y[~NEW], sites=SITES[~NEW], covariates=AGES[~NEW])


def test_old_and_new_sites_are_predicted_as_the_estimator_does(svc, caplog):
    assert main(["predict", "results", write_study("all", Y >= 0, diagnosed=0)]) == 0
    with Path("predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    found = np.array([float(row["probability"]) for row in rows])
    np.testing.assert_allclose(found, svc.predict_proba(X, SITES, AGES)[:, 1], atol=5e-3)
    assert np.mean((found > 0.5)[NEW] == Y[NEW]) > 0.75
    assert "'site4' is taken as new" in caplog.text and "site1" not in caplog.text


def test_a_site_that_trained_may_predict_one_subject_and_a_new_one_may_not():
    first, last = (np.arange(len(Y)) == i for i in (0, len(Y) - 1))
    alone = decisions("results", write_study("one", first))
    assert alone == pytest.approx(decisions("results", "old.toml")[:1], abs=1e-4)
    with pytest.raises(InputError, match=r"'site4'.*at least 10 subjects"):
        predict_study("results", write_study("one", last))


def test_the_file_to_hand_on_is_the_same_from_every_site_and_is_all_that_is_needed():
    copies = [dict(np.load(path)) for path in Path("results").rglob("mean-*.npz")]
    assert len(copies) == 3 and "site1" not in copies[0]["about"].item()
    for copy in copies[1:]:
        np.testing.assert_equal(copy, copies[0])
    expected = decisions("results", write_study("new", NEW))
    shutil.rmtree("results")
    assert decisions("mean.npz", write_study("new", NEW, site=None)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('covariates = "age"', "", "needs 1 covariates"), ('"age"', '"weight"', "no column 'weight'")],
)
def test_a_model_that_removes_covariates_asks_for_them(old, new, message):
    path = Path(write_study("new", NEW))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        predict_study("mean.npz", path)


def test_adapting_learns_from_the_few_diagnoses_and_harmonises_by_all_scans(svc):
    study = write_study("new", NEW, diagnosed=8)
    assert main(["adapt", "mean.npz", study]) == 0
    labels = [*Y[NEW][:8], *[None] * (NEW.sum() - 8)]
    adapted = svc.adapt(X[NEW], labels, "a new one", AGES[NEW])
    found = decisions("adapted.npz", study)
    expected = adapted.decision_function(X[NEW], ["a new one"] * NEW.sum(), AGES[NEW])
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert np.abs(expected - decisions("mean.npz", study)).max() > 0.1
    one = write_study("one", np.arange(len(Y)) == len(Y) - 1)
    assert decisions("adapted.npz", one) == pytest.approx(found[-1:], abs=1e-4)
    assert decisions("adapted.npz", "old.toml") == decisions("mean.npz", "old.toml")
    np.testing.assert_array_equal(*(m.decision_function(X, SITES, AGES) for m in (adapted, svc)))
    assert len(svc.sites_) == 3
    assert main(["adapt", "mean.npz", study]) == 2  # it would replace the file


@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_pandas_missing_values_are_unknown_diagnoses(svc, dtype):
    labels = [*Y[NEW][:8], *[None] * (NEW.sum() - 8)]
    expected, found = (
        svc.adapt(X[NEW], y, "new", AGES[NEW]) for y in (labels, pd.Series(labels, dtype=dtype))
    )
    np.testing.assert_array_equal(found.coef_, expected.coef_)


def test_what_cannot_be_adapted_is_explained(svc):
    with pytest.raises(InputError, match=r"3 sites.*keep ="):
        adapt_study("results", "old.toml", "adapted.npz")
    with pytest.raises(InputError, match="both cases and controls"):
        adapt_study("results", write_study("new", NEW, diagnosed=1), "adapted.npz")
    with pytest.raises(InputError, match="own weights already"):
        svc.adapt(X[NEW], Y[NEW], "site1", AGES[NEW])
    with pytest.raises(InputError, match=r"one of \[0, 1\]"):
        svc.adapt(X[NEW], Y[NEW] + 1, "site4", AGES[NEW])
    assert not Path("adapted.npz").exists()


def test_a_multitask_model_says_what_to_use_at_a_new_site():
    run_study(write_study("own", ~NEW, model={"lam": 0.05, "gamma": 0.1}), "multitask")
    assert not list(Path("multitask").rglob("mean-*"))
    for use in (predict_study, lambda *given: adapt_study(*given, "adapted.npz")):
        with pytest.raises(InputError, match='coupling = "shared" or "pooled"'):
            use("multitask", write_study("new", NEW))


def test_time_series_are_shrunk_for_tangent_features_in_training_and_prediction_alike():
    folder = Folder(Path())
    folder.subjects(20)
    Path("series.toml").write_text(
        'engine = "local"\nvalidation.folds = 0\nfeatures.tangent = true\n'
        "model = { lam = 0.001, gamma = 0.01 }\n"
        '[data]\nsubjects = "subjects.csv"\nid = "id"\nlabel = "dx"\ncase = 1\ncontrol = 0\n'
        'files = "scans/{id}.npy"\nkind = "timeseries"'
    )
    run_study("series.toml", "series")
    peer = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True)
    rows = peer.fit_transform([zscore(series(i)) for i in range(1, 21)])
    expected = MultisiteSVC(lam=0.001, gamma=0.01).fit(rows, np.arange(20) % 2).decision_function(rows)
    np.testing.assert_allclose(decisions("series", "series.toml"), expected, atol=0.03)
    assert np.ptp(expected) > 1


def n_scored(predicted):
    return predicted.scores["held_out"]["subjects"] if predicted.scores else 0


@pytest.mark.parametrize(("model", "knows_all"), [("results", True), ("mean.npz", False)])
def test_those_whom_a_model_was_adapted_to_are_not_scored(model, knows_all):
    adapt_study(model, write_study("few", NEW, diagnosed=20), "adapted.npz")
    assert n_scored(predict_study("adapted.npz", "few.toml")) == 0
    predicted = predict_study("adapted.npz", write_study("all", Y >= 0))
    assert n_scored(predicted) == (NEW.sum() if knows_all else len(Y)) - 20
    assert predicted.may_have_trained != knows_all


def test_scores_say_when_it_is_not_known_who_trained(capsys, caplog):
    study, inside = write_study("all", Y >= 0), next(Path("results").rglob("mean-*.npz"))
    at_a_site = shutil.copytree(inside.parent, Path("site")) / inside.name
    own = SITES.tolist().count(inside.parent.name.partition("-")[0])
    for model, scored, is_unsure in (
        ("results", NEW.sum(), False),
        (inside, NEW.sum(), False),
        (at_a_site, len(Y) - own, True),
        ("mean.npz", len(Y), True),
    ):
        predicted = predict_study(model, study)
        assert (n_scored(predicted), predicted.may_have_trained) == (scored, is_unsure)
    assert "No list of who trained" in caplog.text
    assert main(["predict", "mean.npz", study]) == 0
    assert "too good if any trained the model" in " ".join(capsys.readouterr().out.split())


def test_subjects_with_few_features_are_not_taken_for_new_ones():
    study = Path(write_study("narrow", ~NEW))
    study.write_text(study.read_text().replace("edge*", "edge1*").replace("tangent = true", ""))
    run_study(study, "narrow")
    assert predict_study("narrow", study).may_have_trained
