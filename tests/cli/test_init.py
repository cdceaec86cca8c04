import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from federated import run_study
from federated.cli import main
from federated.data.loading import load_cohort
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.study.planning import study_atlas
from tests.consortium.deployment import READY
from tests.site_files import CENTRES, Folder, pearson, save_image, series

IDS = [10020, 10021, 3, 1, 250, 7]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path)
    table = {"n": range(1, 7), "age": [8.5, 9.1] * 3, "Scan": IDS, "Centre": [*"aaabbb"], "DX": [1, 2] * 3}
    folder.write("people.csv", pd.DataFrame(table).to_csv(index=False))
    return folder


def init(*options):
    assert main(["init", "people.csv", "--case", "1", "--control", "2", "--out", "a/s.toml", *options]) == 0
    return read_settings("a/s.toml", StudySettings)


@pytest.mark.parametrize(
    ("name", "kind", "content"),
    [
        ("ts/{site}_{id:07}_session_1.txt", "timeseries", series),
        ("ts/{id:07}/rois.npy", "timeseries", lambda seed: series(seed).T),
        ("m/s{id:05}.csv", "correlation", lambda seed: np.corrcoef(series(seed).T)),
        (
            "m/{id:05}_z.npy",
            "fisher_z",
            lambda seed: np.arctanh(np.corrcoef(series(seed).T).clip(0.99999 - 2, 0.99999)),
        ),
        ("x/sub-{id:05}/func/sub-{id:05}_task-rest_seg-A_timeseries.tsv", "timeseries", series),
    ],
)
def test_the_drafted_file_loads_the_right_features(folder, name, kind, content):
    for seed, subject in enumerate(IDS):
        folder.write(name.format(id=subject, site=("KKI", "NYU_1")[seed // 3]), content(seed))
        folder.write(
            f"x/sub-{subject:05}/func/sub-{subject:05}_task-nback_seg-A_timeseries.tsv"
            if "sub-" in name
            else "notes.txt",
            series(99),
        )
    folder.write("nodes.csv", pd.DataFrame(CENTRES, columns=[*"xyz"]).to_csv(index=False))
    study = init()
    assert (study.data.id, study.data.site, study.data.label, study.data.kind) == (
        "Scan",
        "Centre",
        "DX",
        kind,
    )
    assert (study.atlas, study.model.coupling, study.data.covariates) == ("../nodes.csv", "shared", ("age",))
    assert study.features.logarithm
    cohort = load_cohort(study.data, study_atlas(study), None, workspace=None)
    np.testing.assert_allclose(cohort.features, [pearson(series(seed)) for seed in range(6)], atol=1e-6)
    assert cohort.labels.tolist() == [1, -1] * 3


def test_fmriprep_gets_the_grid_confounds_and_one_space(folder):
    for subject in IDS:
        stem = f"prep/sub-{subject:05}/func/sub-{subject:05}_task-rest"
        folder.write(f"{stem}_desc-confounds_timeseries.tsv", "csf\n1\n")
        for space in ("MNI152NLin2009cAsym", "MNI152NLin6Asym", "T1w"):
            save_image(
                folder.path / f"{stem}_space-{space}_desc-preproc_bold.nii.gz", np.ones((2,) * 4), np.eye(4)
            )
    study = init("--one-site")
    assert (study.atlas, study.data.kind, study.data.site, study.data.max_fd) == (
        "grid",
        "nifti",
        "Centre",
        0.5,
    )
    assert study.data.entities == {"space": ("MNI152NLin2009cAsym",)}
    assert "[model]" not in (folder.path / "a/s.toml").read_text()


def test_the_drafted_model_can_be_fitted_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["simulate", "s", "--regions=10", "--sites=2", "--subjects=120", "--effect=0.3"])
    assert main(["init", "s/subjects.csv", "--case", "case", "--control", "control"]) == 0
    results = run_study("study.toml", engine="local")
    assert (results["model"]["coupling"], results["cohort"]["measure"]) == ("shared", "logarithm")
    assert results["estimate"]["within_site_auc"]["low"] > 0.6


def test_feature_tables(folder):
    folder.write("f.csv", pd.DataFrame(series(0, 6), index=IDS).add_prefix("f").to_csv(index_label="scan"))
    study = init()
    assert (study.atlas, study.model.penalty) == (None, "elastic_net")
    np.testing.assert_allclose(
        load_cohort(study.data, None, None, workspace=None).features, series(0, 6), atol=1e-6
    )


def test_case_and_control_are_never_guessed_and_nothing_is_replaced(folder, capsys):
    assert main(["init", "people.csv"]) == 0
    assert "1 (3 rows), 2 (3 rows)" in capsys.readouterr().out
    assert main(["check", "study.toml"]) == 2
    assert "never guessed" in capsys.readouterr().err
    assert main(["init", "people.csv"]) == 2
    assert "exists" in capsys.readouterr().err


def test_odd_names_stay_text(folder):
    label = 'd"x\\\x7f\n[model]'
    folder.write(
        "people.csv", pd.DataFrame({"id": IDS, label: ["a\nseed = 1", "é", '"'] * 2}).to_csv(index=False)
    )
    assert main(["init", "people.csv", "--label", label, "--case", "é", "--control", '"']) == 0
    written = tomllib.loads((folder.path / "study.toml").read_text(encoding="utf-8"))["data"]
    assert (written["label"], written["case"], written["control"]) == (label, ["é"], ['"'])
    assert "seed" not in written


def test_without_an_atlas_the_side_that_varies_is_time(folder):
    for seed, subject in enumerate(IDS):
        folder.write(f"ts/{subject}.npy", series(seed, 40 + seed).T)
    features = load_cohort(init().data, None, None, workspace=None).features
    np.testing.assert_allclose(features, [pearson(series(seed, 40 + seed)) for seed in range(6)], atol=1e-6)


@pytest.mark.parametrize("rows", ["", ",1\n,2\n"])
def test_an_empty_id_column_is_named(folder, capsys, rows):
    folder.write("people.csv", f"Scan,DX\n{rows}")
    assert main(["init", "people.csv", "--id", "scan"]) == 2
    assert "no value under 'Scan'" in capsys.readouterr().err


def test_a_diagnosis_that_no_row_has_is_refused_unless_the_site_has_one_class(folder, capsys):
    command = ["init", "people.csv", "--case", "1", "--control", "0"]
    assert main(command) == 2
    assert "has '0' under 'DX', which has 1 (3 rows), 2 (3 rows)" in " ".join(capsys.readouterr().err.split())
    assert not (folder.path / "study.toml").exists()
    folder.write("people.csv", pd.DataFrame({"id": IDS, "DX": 1.0}).to_csv(index=False))
    assert main(command) == 0


@pytest.mark.parametrize(("centres", "site"), [("aaabbb", "Centre"), ("aaaAAA", None)])
def test_several_sites_are_not_drafted_as_one(folder, capsys, centres, site):
    table = {"id": IDS, "Centre": [*centres], "DX": [1, 2] * 3}
    folder.write("people.csv", pd.DataFrame(table).to_csv(index=False))
    assert init("--one-site").data.site == site
    assert ("'Centre' has a (3 rows), b (3 rows)" in capsys.readouterr().out) == bool(site)


def test_for_a_consortium_it_drafts_the_private_model_as_the_ready_file_has_it(folder, capsys):
    np.savetxt("nodes.csv", CENTRES, delimiter=",", header="x,y,z", comments="")
    assert main(["init", "--consortium", "--atlas", "nodes.csv"]) == 0
    ready = read_settings(READY / "study.toml", StudySettings)
    assert read_settings("study.toml", StudySettings).terms() == ready.terms()
    assert tomllib.loads(Path("study.toml").read_text())["atlas"] == "nodes.csv"
    assert ready.model.classifier == "private"
    for subject in IDS:
        folder.write(f"ts/{subject}.npy", series(subject))
    assert init("--consortium").terms() == ready.terms()
    assert "baseline" not in Path("a/s.toml").read_text()
    assert main(["init", "--out", "other.toml"]) == 2 and "Give the subject table" in capsys.readouterr().err
