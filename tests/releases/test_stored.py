"""All that an earlier release wrote opens whole. `record.py` made each archive by running that release."""

import csv
import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest

from federated import run_study
from tests.consortium.deployment import DIGEST, HUB, Deployment, edit
from tests.releases.keys import KEYS

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def root(request, tmp_path):
    with tarfile.open(request.param) as archive:
        for entry in archive:  # with today's date, or the checkpoints would count as abandoned
            (tmp_path / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / entry.name).write_bytes(archive.extractfile(entry).read())
    return tmp_path


@pytest.fixture
def study(root, monkeypatch):
    """Runs a command in the folder of the simulated studies."""
    monkeypatch.chdir(root / "study")
    return lambda line: Deployment(root).run("study", line)


@pytest.fixture
def parties(root):
    parties = Deployment(root / "consortium")
    for name, key in KEYS.items():
        (parties / name).write_bytes(key)
    for path in parties.root.glob("*/*.toml"):
        edit(path, ":7443", f":{parties.port}")
    return parties


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read_columns(path):
    with open(path, encoding="utf-8", newline="") as file:  # noqa: PTH123
        return {name: list(cells) for name, *cells in zip(*csv.reader(file), strict=True)}


def assert_same_predictions(found, expected, tolerance):
    found, expected = read_columns(found), read_columns(expected)
    for name, cells in expected.items():
        if name.lower() in ("decision", "probability"):
            values = np.array(cells, float)
            assert values.std() > 0.05
            np.testing.assert_allclose(np.array(found[name], float), values, rtol=0, atol=tolerance)
        elif name != "prediction" or tolerance < 1e-3:
            assert found[name] == cells


def assert_same_search(found, earlier):
    """Its folds were fitted by the earlier release, and the final model by this one."""
    assert found["resumed"]["attempts"] == 2
    assert found["resumed"]["fits_reused"] == len(earlier["search"]["cells"]) * earlier["search"]["folds"]
    for name in ("within_site_auc", "stability"):  # which a consortium's results round
        assert found["cross_validation"][name] == pytest.approx(earlier["cross_validation"][name], abs=1e-3)
    assert found["model"]["lam"] == earlier["model"]["lam"]
    assert found["model"]["objective"] == pytest.approx(earlier["model"]["objective"], rel=2e-3)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *((f"predict {name} {name}.toml", name) for name in ("multitask", "shared", "pooled", "gp")),
        ("predict shared new.toml", "mean"),
        ("predict adapted.npz new.toml", "adapted"),
        ("predict comparison/separate-elastic_net.json multitask.toml", "compared"),
        ("gp predict tables.npz features.csv", "tables"),
    ],
)
def test_a_model_predicts_as_it_did(study, command, expected):
    study(f"{command} --out again.csv")
    assert_same_predictions("again.csv", f"{expected}.csv", 1e-5)


def test_a_mean_model_adapts_as_it_did(study):
    study("adapt shared new.toml --out again.npz")
    study("predict again.npz new.toml --out again.csv")
    assert_same_predictions("again.csv", "adapted.csv", 0.02)


@pytest.mark.parametrize("name", ["shared", "gp"])
def test_results_are_reported(study, name):
    auc = read_json(f"{name}/results.json")["estimate"]["within_site_auc"]["value"]
    study(f"report {name} --out again")
    assert f"{auc:.2f}" in Path("again/report.html").read_text(encoding="utf-8")
    assert read_json("again/export/results.json")["estimate"]["within_site_auc"]["value"] == auc


def test_a_comparison_is_reported(study):
    def estimates(path):
        return {each["name"]: each["results"]["estimate"] for each in read_json(path)["models"]}

    earlier = estimates("comparison/comparison.json")
    study("report comparison --out again")
    page = Path("again/report.html").read_text(encoding="utf-8")
    assert len(earlier) == 2 and estimates("again/export/comparison.json") == earlier
    assert all(f"{each['within_site_auc']['value']:.3f}".lstrip("0") in page for each in earlier.values())


def test_an_interrupted_study_goes_on(study):
    assert_same_search(run_study("multitask.toml", "interrupted"), read_json("multitask/results.json"))


def test_a_consortium_keeps_its_roster_approvals_and_audit_log(parties):
    printed = read_json(parties / "printed.json")
    shown = parties.run(HUB, "consortium show consortium")
    assert re.findall(DIGEST, shown) == re.findall(DIGEST, printed["roster"])
    listed, hashes = (
        parties.run("north", "site approvals site.toml"),
        re.findall(DIGEST, printed["approvals"]),
    )
    assert re.findall(DIGEST, listed) == hashes
    assert re.search(r"weights-.*", printed["approvals"])[0] in listed
    for name, study_hash in zip(("study", "default", "gp", "compare", "tangent"), hashes, strict=True):
        assert study_hash in parties.run(HUB, f"consortium propose {name}.toml")
        answer = parties.run("north", f"site approve site.toml ../{HUB}/{name}.toml")
        assert study_hash in answer and "approved already" in answer and "these stay here" in answer
    audit = parties.run("north", "site audit site.toml")
    assert hashes[0] in audit and "cannot be read" not in audit
    assert audit.split()[-3:] == printed["audit"].split()[-3:]  # the totals


def test_a_consortiums_authority_still_signs(parties):
    fingerprint = re.findall(DIGEST, read_json(parties / "printed.json")["roster"])[-1]
    parties.run(HUB, "consortium renew consortium north")
    (answer,) = parties.accept("north")
    assert fingerprint in answer and "Accepted roster 3" in answer


def test_a_consortiums_interrupted_study_goes_on_under_its_approvals(parties):
    with parties.agents():
        found = run_study(parties / HUB / "study.toml", parties / HUB / "interrupted")
    assert_same_search(found, read_json(parties / HUB / "finished/results.json"))
    assert found["participants"] == {"not_approved_at": [site["name"] for site in found["sites"]]}
    assert "performance" not in found
    assert "federated site withdraw" in (parties / HUB / "interrupted/report.html").read_text("utf-8")
    assert len(list(parties.root.glob("*/state/study-1/screening-*.json"))) == 3  # the pinned totals alone
