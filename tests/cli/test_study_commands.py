"""simulate, fit, predict and demo, as a user runs them."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from federated import MultisiteSVCCV, run_study
from federated.cli import main
from federated.results.folder import site_folder
from federated.settings.files import read_settings
from federated.settings.study import StudySettings

SITES = Path(__file__).resolve().parents[2] / "sites"
MODEL = '[model]\npenalty = "graphnet"\nlam = [0.03, 0.01]\ngamma = 0.01\n'


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    main(["simulate", str(folder), "--regions=12", "--sites=3", "--subjects=150", "--effect=0.3"])
    text = (folder / "study.toml").read_text()
    (folder / "study.toml").write_text(f'engine = "local"\n{text.split("[model]")[0]}{MODEL}')
    run_study(folder / "study.toml", out=folder / "results")
    return folder


@pytest.fixture
def federated(fitted, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the fitted study, and returns its status and all that it printed."""
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def command(line):
        capsys.readouterr()
        status = main(line.split())
        return status, " ".join("".join(capsys.readouterr()).split())

    return command


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new), encoding="utf-8")


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(path="results/restricted/results.json"):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


def test_saved_weights_predict_as_the_estimator_does_and_need_no_labels(federated):
    subjects, model = table("subjects.csv"), results()["model"]
    X = np.array([np.load(f"matrices/{row['id']}.npy")[np.tril_indices(12, -1)] for row in subjects])
    y, sites, trains = (np.array([row[name] for row in subjects]) for name in ("diagnosis", "site", "set"))
    y, trains = y == "case", trains == "train"
    svc = MultisiteSVCCV(
        cv=results()["search"]["folds"],
        penalty="graphnet",
        lam=model["lam"],
        gamma=model["gamma"],
        atlas="nodes.csv",
    )
    svc.fit(X[trains], y[trains], sites=sites[trains])
    Path("subjects.csv").write_text("id,site\n" + "".join(f"{row['id']},{row['site']}\n" for row in subjects))

    assert federated("predict results study.toml")[0] == 0
    rows = table("predictions.csv")
    assert [(row["id"], row["site"]) for row in rows] == [(row["id"], row["site"]) for row in subjects]
    np.testing.assert_allclose(
        [float(row["decision"]) for row in rows], svc.decision_function(X, sites), atol=0.02
    )
    called = np.array([row["prediction"] == "case" for row in rows])
    assert (called == y)[~trains].sum() == results()["held_out"]["correct"] > 0.7 * (~trains).sum()
    assert model["selected"] == np.flatnonzero(svc.coef_.any(axis=0)).tolist()


def test_results_are_versioned_and_name_no_subject(federated):
    found = results("results/results.json")
    assert found["format"] == 2
    assert min(found["traffic"].values()) > 0
    assert "sim0" not in json.dumps(found)


def test_a_second_fit_keeps_the_first_usable(federated):
    first = results()
    federated("predict results study.toml --out before.csv")
    edit("study.toml", "[0.03, 0.01]", "100")
    status, said = federated("fit study.toml")
    assert status == 0
    assert "No feature is selected" in said
    assert "not clearly better than chance" in said
    earlier = f"results-{first['model']['id']}.json"
    assert results(f"results/restricted/{earlier}") == first != results()
    federated(f"predict results/{earlier} study.toml --out after.csv")
    assert table("after.csv") == table("before.csv")


def test_a_failed_fit_shows_its_owner_the_detail_and_changes_no_result(federated):
    first = results()
    np.save("matrices/sim00007.npy", np.eye(5))
    status, said = federated("fit study.toml")
    assert status == 2
    assert "site1" in said
    assert "sim00007" in said
    assert results() == first


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gamma =", "gama =", "Did you mean 'gamma'"),
        ('"graphnet"', '"graph_net"', "Use one of: elastic_net"),
        ("gamma = 0.01", "gamma = true", "model.gamma"),
        ("gamma = 0.01", "gamma = []", "model.gamma"),
        ("gamma = 0.01", f"gamma = {list(range(1, 2000))}", "3,998 points"),
        ('atlas = "nodes.csv"', "", "Give an atlas"),
        ("format = 1", "format = 2\nnew_setting = 1", "newer release"),
        ("[model]", "[validation]\nfolds = 1\n[model]", "folds must be from 2"),
        ("[model]", "[validation]\nfolds = 0\n[model]", "one lam and one gamma"),
        ('label = "diagnosis"', "", "needs the diagnosis"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_is_written(federated, old, new, message):
    edit("study.toml", old, new)
    status, said = federated("fit study.toml --out new")
    assert status == 2
    assert "study.toml" in said
    assert message in said
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit missing.toml", "missing.toml cannot be read"),
        ("fit study.toml --out nodes.csv", "cannot be written"),
        ("simulate matrices", "not an empty folder"),
        ("simulate new --regions 100000", "up to"),
        ("simulate new --sites 0", "at least"),
        ("demo --out matrices", "not an empty folder"),
        ("predict matrices study.toml", "results.json cannot be read"),
        ("predict study.toml results", "not a results file"),
        ("predict results study.toml --out subjects.csv", "--overwrite"),
    ],
)
def test_a_wrong_command_is_explained_and_touches_nothing(federated, line, message):
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}
    status, said = federated(line)
    assert status == 2
    assert message in said
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        ("subjects.csv", "site2", "elsewhere", "no weights for site 'elsewhere'"),
        ("study.toml", 'site = "site"', "", "different weights"),
        ("study.toml", "kind =", 'connectivity = "fisher_z"\nkind =', "trained on correlation"),
        ("nodes.csv", "x,y,z", "y,x,z", "does not give the atlas"),
        ("results/results.json", '"format": 2', '"format": 3', "newer release"),
    ],
)
def test_a_model_is_not_applied_to_other_kinds_of_data(federated, path, old, new, message):
    edit(path, old, new)
    status, said = federated("predict results study.toml")
    assert status == 2
    assert message in said
    assert not Path("predictions.csv").exists()


def test_a_site_predicts_from_its_own_weights_file(federated):
    federated("predict results study.toml --out all.csv")
    edit("study.toml", 'site = "site"', 'keep = { site = "site2" }')
    (weights,) = site_folder(Path("results"), "site2").glob("*.npz")
    assert federated(f"predict {weights} study.toml")[0] == 0
    assert table("predictions.csv") == [row for row in table("all.csv") if row["site"] == "site2"] != []


def test_a_pooled_model_of_one_table_predicts_at_new_sites(federated):
    edit("study.toml", "[model]", '[validation]\nfolds = 0\n[model]\ncoupling = "pooled"')
    edit("study.toml", "[0.03, 0.01]", "0.01")
    edit("study.toml", 'site = "site"', "# no site")
    assert "at 1 site;" in federated("fit study.toml")[1]
    assert results()["estimate"] is None
    edit("study.toml", "# no site", 'site = "site"')
    assert federated("predict results study.toml")[0] == 0
    assert {row["site"] for row in table("predictions.csv")} == {"site1", "site2", "site3"}


def test_a_group_at_two_sites_is_refused_only_where_the_weights_are_shared(federated):
    header, *rows = Path("subjects.csv").read_text().splitlines()
    lines = [f"{header},family", *(f"{row},{number % 10}" for number, row in enumerate(rows))]
    Path("subjects.csv").write_text("\n".join(lines))
    edit("study.toml", 'held_out = { set = "test" }', 'group = "family"')
    assert federated("fit study.toml")[0] == 0
    edit("study.toml", "[model]", '[model]\ncoupling = "pooled"')
    status, said = federated("fit study.toml")
    assert status == 2
    assert "more than one site" in said


def test_site_names_stay_text(federated):
    for old, new in {"site1": "../../up", "site2": "[red]\x1b[2J:smile:", "site3": "=1+1"}.items():
        edit("subjects.csv", old, new)
    status, said = federated("fit study.toml --out deep/new")
    assert status == 0
    assert "\x1b" not in said
    assert "[red]\\x1b[2J:smile:" in said
    assert {path.parent.parent for path in Path("deep").rglob("*.npz")} == {Path("deep/new/sites")}
    federated("predict deep/new study.toml")
    assert "'=1+1" in {row["site"] for row in table("predictions.csv")}


def test_the_summary_says_who_was_left_out_and_which_site_adds_nothing(federated):
    edit("subjects.csv", "site3,case", "site3,control")
    Path("matrices/sim00001.npy").unlink()
    with Path("subjects.csv").open("a") as file:
        file.write("sim99999,far away,case,train\n")
    status, said = federated("fit study.toml")
    assert status == 0
    assert "no file (1)" in said
    assert "Site far away is left out of the study" in said
    assert "Only one class at 1 of the sites" in said
    assert "Only one class at site site3" in Path("results/restricted/report.html").read_text("utf-8")
    assert "adds nothing" in said


def test_stopping_early_shows_everywhere(federated):
    edit("study.toml", "[model]", "[model]\nmax_iter = 1")
    assert "Warning: The final model did not converge" in federated("fit study.toml")[1]
    assert not results()["model"]["converged"]
    with pytest.warns(ConvergenceWarning):
        assert run_study("study.toml")["search"]["unconverged"] > 0


def test_the_template_is_a_working_study_file_and_shows_the_defaults(federated):
    shutil.copy(SITES / "template.toml", "template.toml")
    study = read_settings("template.toml", StudySettings)
    assert study.model_dump() == StudySettings(atlas=study.atlas, data=study.data).model_dump()
    edit("template.toml", "# lam", "lam")
    edit("template.toml", "# gamma", "gamma")
    assert federated("fit template.toml --engine local")[0] == 0


def test_help_imports_nothing_heavy():
    script = "import sys; from federated.cli import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"demo", "fit", "predict", "simulate"} <= words
    assert not words & {"numpy", "pydantic", "ray", "rich"}


def test_the_demo_runs_on_ray_and_finds_the_planted_edges(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "federated", "demo", "--out", "demo"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("These data are simulated")
    found = results(tmp_path / "demo/results/restricted/results.json")
    assert (found["engine"], found["model"]["converged"]) == ("ray", True)
    assert found["estimate"]["within_site_auc"]["low"] > 0.6
    planted = {int(row["edge"]) for row in table(tmp_path / "demo/planted.csv")}
    selected = found["model"]["selected"]
    assert (
        len(planted.intersection(selected)) > 4 * len(selected) * len(planted) / found["cohort"]["features"]
    )


def test_real_adhd200_from_its_study_file(shared, tmp_path):
    """1.63800 is Clarabel's optimum."""
    text = (SITES / "adhd200.toml").read_text().replace("../../shared/data", shared.as_posix())
    model = "[model]\nlam = 0.03125\ngamma = 0.03125\nfit_intercept = false\n[validation]\nfolds = 0\n"
    (tmp_path / "study.toml").write_text(text.split("[model]")[0] + model)
    found = run_study(tmp_path / "study.toml", out=tmp_path / "results", engine="local")
    counts = {site["name"]: (site["cohort"]["subjects"], site["cohort"]["cases"]) for site in found["sites"]}
    assert counts == {"1": (150, 57), "3": (78, 20), "4": (39, 17), "5": (187, 96), "7": (66, 0)}
    assert 520 + found["cohort"]["excluded"] + sum(found["unused_sites"].values()) == 776
    assert found["model"]["objective"] == pytest.approx(1.63800, rel=1e-3)


def test_predict_counts_those_who_trained_this_model_and_not_the_held_out(federated):
    subjects = table("subjects.csv")
    trained = sum(row["set"] == "train" for row in subjects)
    first = shutil.copy("results/results.json", "results/first.json")
    edit("study.toml", 'held_out = { set = "test" }', "")
    assert "Starting the sites Reading the sites' data" in federated("fit study.toml")[1]
    assert f"{trained} of these 150 subjects trained" in federated(f"predict {first} study.toml")[1]

    edit("study.toml", "[data]", '[data]\nkeep = { set = "test", site = "site1" }')
    said = federated(f"predict {first} study.toml --overwrite")[1]
    assert "trained the model" not in said and "subjects trained" not in said
    assert f"at another site ({sum(row['site'] != 'site1' for row in subjects)})" in said
