"""A private study from its file: simulated, and in a consortium."""

import json
import re
import shutil

import numpy as np
import pytest
from scipy.stats import kendalltau

from federated import InputError, SiteError, adapt_study, predict_study, run_study, write_report
from federated.cli import main
from federated.consortium.member import Member
from federated.site.privacy.audit import summarise
from federated.study.planning import read_study
from tests.consortium.conftest import _enrolled, enrolled  # noqa: F401
from tests.consortium.deployment import APPROVE, HUB, NAMES, edit

PRIVATE = '[model]\nclassifier = "private"\n'


def as_private(path, more=""):
    path.write_text(
        re.split(r"^\[(?:features|model)\]", path.read_text(), flags=re.MULTILINE)[0] + PRIVATE + more
    )
    return path


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private") / "data"
    assert main(["simulate", str(folder), "--regions=12", "--sites=3", "--subjects=300", "--effect=0.3"]) == 0
    return folder


def test_a_study_is_scored_reported_repeated_and_applied(simulated, tmp_path, seeded_noise):
    study = as_private(simulated / "study.toml", "epsilon = 8\n")
    result = run_study(study, tmp_path, engine="local")["result"]
    auc = result["scores"]["within_site_auc"]
    assert 0.5 < auc["low"] < auc["value"] and result["measure"] == "logarithm"
    assert result["people"] + result["held_out"]["people"] == pytest.approx(300, abs=25)
    shared = json.loads((tmp_path / "results.json").read_text())
    assert shared["result"] == result and shared["privacy"]["masked"] and "seconds" not in shared
    page = (tmp_path / "report.html").read_text()
    assert "ε = 8" in page and page.count("<figure") == 2 and "No noise was added" not in page
    assert not (tmp_path / "restricted" / "report.html").exists()
    assert run_study(study, tmp_path, engine="local")["result"] == result

    write_report(tmp_path)
    rows = predict_study(tmp_path, study).rows
    assert predict_study(tmp_path / "export" / "model.npz", study).rows == rows
    truth = dict(np.loadtxt(simulated / "subjects.csv", str, delimiter=",", usecols=(0, 2)))
    assert np.mean([truth[row.id] == row.prediction for row in rows]) > 0.85
    own = simulated / "own.toml"
    own.write_text(study.read_text().replace("[data]", '[data]\nkeep = { site = "site1" }'))
    adapted = adapt_study(tmp_path, own, tmp_path / "own.npz")
    assert adapted.site == "site1" and not np.array_equal(adapted.weights, result["weights"])


def test_a_site_can_be_held_out_whole_and_a_scan_cannot_be_at_two(simulated, tmp_path, seeded_noise):
    study = as_private(shutil.copytree(simulated, tmp_path / "data") / "study.toml", "epsilon = 100\n")
    study.write_text(re.sub(r"held_out = .*", 'held_out = { site = "site2" }', study.read_text()))
    ids, sites = np.loadtxt(study.parent / "subjects.csv", str, delimiter=",", usecols=(0, 1), skiprows=1).T
    result = run_study(study, tmp_path / "out", engine="local")["result"]
    assert result["held_out"]["people"] == pytest.approx((sites == "site2").sum(), abs=2)
    shutil.copy(*(study.parent / "matrices" / f"{ids[sites == site][0]}.npy" for site in ("site1", "site3")))
    with pytest.raises(InputError, match="have the same scan"):
        run_study(study, tmp_path / "out", engine="local")


def test_a_table_in_mixed_units_keeps_its_columns_names(tmp_path, seeded_noise):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    values = np.c_[
        np.arange(600), np.arange(600) % 5, y, 5e5 + 1e4 * rng.normal(size=600), rng.normal(2.5 + y / 5, 0.1)
    ]
    np.savetxt(tmp_path / "t.csv", values, "%g", ",", header="id,site,dx,volume,thickness", comments="")
    data = (
        'subjects = "t.csv"\nid = "id"\nsite = "site"\nlabel = "dx"\ncase = 1\ncontrol = 0\nkind = "features"'
    )
    (study := tmp_path / "study.toml").write_text(f"[data]\n{data}\n{PRIVATE}")
    result = run_study(study, tmp_path / "out", engine="local")["result"]
    assert (
        result["feature_names"] == ["volume", "thickness"]
        and result["scores"]["within_site_auc"]["low"] > 0.6
    )
    np.savetxt(
        tmp_path / "ml.csv",
        values / [1, 1, 1, 1e3, 1],
        "%g",
        ",",
        header="id,site,dx,volume,thickness",
        comments="",
    )
    (in_ml := tmp_path / "ml.toml").write_text(study.read_text().replace("t.csv", "ml.csv"))
    with pytest.raises(InputError, match="other units"):
        predict_study(tmp_path / "out", in_ml)
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("thickness") < page.index("volume")
    assert (
        np.mean(
            [(row.decision > 0) == int(row.id) % 2 for row in predict_study(tmp_path / "out", study).rows]
        )
        > 0.75
    )


@pytest.mark.parametrize("ends", ["[6, 90]", "[0, 300]"])
def test_a_number_is_predicted_in_its_own_unit(ends, tmp_path, seeded_noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 6))
    age = 40 + 8 * X[:, 0] + 6 * rng.standard_normal(3000)
    values = np.c_[np.arange(3000), np.arange(3000) % 4, np.arange(3000) >= 1500, age, 100 * X + 5]
    np.savetxt(tmp_path / "t.csv", values, "%g", ",", header="id,site,test,age,a,b,c,d,e,f", comments="")
    data = 'subjects = "t.csv"\nid = "id"\nsite = "site"\ntarget = "age"\nkind = "features"'
    (study := tmp_path / "study.toml").write_text(f"[data]\n{data}\nheld_out = {{ test = 1 }}\n{PRIVATE}")
    with pytest.raises(InputError, match="needs target_range"):
        read_study(study)
    study.write_text(f"{study.read_text()}target_range = {ends}")
    result = run_study(study, tmp_path / "out", engine="local")["result"]
    rows = sorted(predict_study(tmp_path / "out", study).rows, key=lambda row: int(row.id))
    predicted = np.array([row.prediction for row in rows[1500:]])
    error, concordance = np.abs(predicted - age[1500:]).mean(), (1 + kendalltau(predicted, age[1500:])[0]) / 2
    assert error < 5.6  # the least possible is 4.8, and guessing the mean gives 8
    for scores in (result["scores"], result["held_out"]):
        assert scores["mean_error"]["low"] < error < scores["mean_error"]["high"] < error + 2.5
        assert 0.7 < scores["within_site_auc"]["low"] < concordance < scores["within_site_auc"]["high"]
    assert "Mean error" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[data]", "[data]\nwithin_sd = { age = 2 }", "cannot screen by within_sd"),
        ("[model]", "[features]\ntangent = true\n[model]", r"remove tangent from \[features\]"),
        ("[model]", "[validation]\npermutations = 9\n[model]", "remove permutations"),
        ("[model]", "[compare]\n[model]", "would undo"),
        ("[model]", "[model]\ntarget_range = [0, 1]", "predicts a number, but"),
        ("[model]", "[model]\nlam = 1", "remove lam"),
        ("[model]", "[model]\nepsilon = 0", "epsilon must be"),
        ('classifier = "private"', "epsilon = 2", "gives no guarantee unless"),
    ],
)
def test_what_the_budget_cannot_cover_is_refused(simulated, old, new, message):
    study = simulated / "refused.toml"
    study.write_text((simulated / "study.toml").read_text())
    edit(as_private(study), old, new)
    with pytest.raises(InputError, match=message):
        read_study(study)


def test_a_consortium_serves_one_run_for_each_approval(enrolled):  # noqa: F811
    def fit():
        with enrolled.agents():
            return run_study(study, enrolled / HUB / "results")["result"]

    study = enrolled / HUB / "study.toml"
    for name in NAMES:
        edit(enrolled / name / "site.toml", "private_only = false", "private_only = true")
    edit(enrolled / "west" / "site.toml", "epsilon_limit = 8", "epsilon_limit = 2.5")
    study.write_text(as_private(study).read_text().replace(PRIVATE, ""))
    assert "only differentially private" in enrolled.run("north", APPROVE, 2)
    study.write_text(study.read_text() + PRIVATE)
    shown = " ".join(enrolled.approve()[0].split())
    assert "spent ε = 0 so far" in shown and "in league with 1 site of 3" in shown and "cohort" not in shown
    assert fit() == fit()
    log = summarise(Member(enrolled / "north" / "site.toml").folder / "audit.log")
    assert {row.request for row in log.rows} == {"masking", "private_open", "noisy_sum", "private_save"}
    assert "ε = 2" in enrolled.run("north", "site approvals site.toml")

    for name in ("north", "west"):
        enrolled.run(name, f"site withdraw site.toml {enrolled.study_hash()}")
    assert "its limit is 2.5" in enrolled.approve("west", status=2)[0]
    edit(enrolled / "west" / "site.toml", "epsilon_limit = 2.5", "epsilon_limit = 3")
    assert "makes that 2.95" in " ".join(enrolled.approve("north", "west")[0].split())
    with pytest.raises((InputError, SiteError), match="every site must withdraw"):
        fit()
