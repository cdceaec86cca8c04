import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from federated import GPClassifier, leave_one_out
from federated.analyses.gp import tables
from federated.cli import main
from tests.analyses.gp.inference.plain import problem

ROWS, LABELS, _ = problem(0, 60, 5)
TRAIN = "train_FNC.csv train_SBM.csv --labels train_labels.csv"


def write(name, columns, values, subjects):
    lines = [f"{1000 + i}," + ",".join(map(repr, values[i].tolist())) for i in subjects]
    Path(name).write_text("\n".join([f"Id,{columns}", *lines, ""]))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Each in an order of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tables, "_BLOCK", 35)
    rng = np.random.default_rng(0)
    for part, subjects in (("train", np.arange(30)), ("test", np.arange(30, 60))):
        write(f"{part}_FNC.csv", "FNC1,FNC2,FNC3", ROWS[:, :3], subjects)
        write(f"{part}_SBM.csv", "SBM_map1,SBM_map2", ROWS[:, 3:], rng.permutation(subjects))
    write("train_labels.csv", "Class", (LABELS[:, None] > 0).astype(int), rng.permutation(30))


def gp(line):
    return main(["gp", *line.split()])


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("", GPClassifier()),
        ("--inference laplace --modalities", GPClassifier("laplace", modalities=[0, 0, 0, 1, 1])),
        ("--paper --draws 30 --seed 3", GPClassifier.paper(draws=30, random_state=3)),
    ],
)
def test_a_saved_model_predicts_as_the_estimator_does(options, estimator):
    assert gp(f"fit {TRAIN} {options}") == 0
    assert gp("predict gp.npz test_SBM.csv test_FNC.csv") == 0
    assert Path("probabilities.csv").read_text().startswith("Id,Probability\n")
    ids, found = np.loadtxt("probabilities.csv", delimiter=",", skiprows=1).T
    assert ids.tolist() == np.loadtxt("test_SBM.csv", delimiter=",", skiprows=1)[:, 0].tolist()
    expected = estimator.fit_quietly(ROWS[:30], LABELS[:30]).predict_proba(ROWS[ids.astype(int) - 1000])
    np.testing.assert_allclose(found, expected[:, 1], atol=1e-9)
    assert Path("gp.npz").stat().st_mode & 0o077 == 0


def test_columns_are_found_by_name():
    gp(f"fit {TRAIN}")
    gp("predict gp.npz test_FNC.csv test_SBM.csv --out expected.csv")
    write("a.csv", "SBM_map2,age,FNC2", ROWS[:, [4, 0, 1]], range(30, 60))
    write("b.csv", "FNC3,SBM_map1,FNC1", ROWS[:, [2, 3, 0]], range(30, 60))
    assert gp("predict gp.npz a.csv b.csv") == 0
    assert Path("probabilities.csv").read_text() == Path("expected.csv").read_text()


def test_leave_one_out_says_when_its_auc_means_nothing():
    constant_only = GPClassifier(linear=0, matern=0, optimize=False)
    result = leave_one_out(constant_only, ROWS, LABELS, exact=True)
    assert result.auc == 0 and not result.is_informative
    assert leave_one_out(GPClassifier(), ROWS, ROWS[:, 0] > np.median(ROWS[:, 0])).is_informative


def test_leave_one_out_prints_its_scores_and_draws(capsys):
    assert gp(f"loo {TRAIN}") == 0
    assert f"AUC {leave_one_out(GPClassifier(), ROWS[:30], LABELS[:30]).auc:.3f}" in capsys.readouterr().out
    assert imread("calibration.png").std() > 0.02


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("train_SBM.csv", lambda lines: lines[:-1], "is in train_FNC.csv but not in train_SBM.csv"),
        ("train_FNC.csv", lambda lines: lines[:-1], "1029 is in train_SBM.csv but not in train_FNC.csv"),
        ("train_labels.csv", lambda lines: lines[:-1], "not in train_labels.csv"),
        ("train_labels.csv", lambda lines: [*lines, "7,1"], "7 is in train_labels.csv"),
        ("train_labels.csv", lambda lines: [*lines[:-1], lines[-1][:-1] + "2"], "1 for a case"),
        ("train_labels.csv", lambda lines: [line.replace(",0", ",1") for line in lines], "both cases"),
        ("train_FNC.csv", lambda lines: [*lines, lines[1]], "Lines 2 and 32"),
        (
            "train_FNC.csv",
            lambda lines: [*lines[:-1], "1029,1,,3"],
            "Line 31 of train_FNC.csv has '' for FNC2",
        ),
        ("train_FNC.csv", lambda lines: [*lines[:-1], "1029,1,2,-999"], "missing value"),
        ("train_FNC.csv", lambda lines: [*lines[:-1], "1029,high,2,3"], "'high' for FNC1"),
        ("train_FNC.csv", lambda lines: ["Id,FNC1,FNC2,SBM_map1", *lines[1:]], "repeats the column"),
        ("train_FNC.csv", lambda lines: lines[:1], "no subjects"),
    ],
)
def test_faulty_tables_are_explained(name, change, complaint, capsys):
    Path(name).write_text("\n".join(change(Path(name).read_text().splitlines())))
    assert gp(f"fit {TRAIN}") == 2
    assert complaint in capsys.readouterr().err and not Path("gp.npz").exists()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (f"fit {TRAIN}", "exists already"),
        (f"fit {TRAIN} --out train_FNC.csv --overwrite", "files to read"),
        (f"fit {TRAIN} --out new.npz --chains 2", "is for the sampler"),
        (f"fit train_labels.csv {TRAIN} --out new.npz", "no feature"),
        (f"loo {TRAIN} --out scores.csv", ".png"),
        ("predict gp.npz test_FNC.csv", "such as 'SBM_map1'"),
        ("predict gp.npz test_FNC.csv train_SBM.csv", "same subjects"),
        ("predict test_FNC.csv test_SBM.csv", "Give the model before"),
        ("predict absent.npz test_SBM.csv", "cannot be read"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(line, complaint, capsys):
    gp(f"fit {TRAIN}")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert gp(line) == 2
    assert complaint in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"about": np.array(json.dumps({"format": 99, "classifier": "gp"}))}, "newer release"),
        ({"weights": np.array([[print]])}, "damaged"),
        ({"weights": np.zeros((1, 29))}, "do not fit"),
        ({"hyperparameters": np.ones((1, 3))}, "do not fit"),
        ({"hyperparameters": np.zeros((1, 4))}, "out of range"),
        ({"modality_of": np.arange(5) - 1}, "modalities"),
        ({"rows": np.full((30, 5), np.nan)}, "not finite"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(change, complaint, capsys):
    gp(f"fit {TRAIN}")
    np.savez("changed.npz", **dict(np.load("gp.npz")) | change)
    assert gp("predict changed.npz test_FNC.csv test_SBM.csv") == 2
    assert complaint in capsys.readouterr().err
