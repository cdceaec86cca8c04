"""`federated stats` and `load_study`, from files to pages."""

import json
import stat

import numpy as np
import pandas as pd
import pytest

from federated import edgewise_test, load_study, write_report
from federated.analyses.statistics.analysis import Statistics
from federated.cli import main
from federated.engines.local import LocalEngine
from federated.errors import SitesRestarted
from federated.protocol.envelope_pb2 import Request
from federated.site.site import Site
from tests.analyses.statistics.pooled import assert_matches
from tests.consortium.conftest import _enrolled, enrolled  # noqa: F401
from tests.consortium.deployment import APPROVE, HUB, edit
from tests.report.pages import Page


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    """One subject has a flat region, and one has no age."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    main(["simulate", str(folder), "--regions=12", "--sites=3", "--subjects=120", "--effect=0.3"])
    table = pd.read_csv(folder / "subjects.csv").rename(columns={"set": "wave"})
    table = table.assign(age=[None, *rng.uniform(8, 40, 119)], sex=rng.choice(["F", "male"], 120))
    table.to_csv(folder / "subjects.csv", index=False)
    matrix = np.load(path := folder / "matrices" / f"{table['id'][5]}.npy")
    matrix[3] = matrix[:, 3] = np.nan
    np.save(path, matrix)
    line = ["init", str(folder / "subjects.csv"), "--case=case", "--control=control"]
    assert main([*line, f"--out={folder / 'drafted.toml'}"]) == 0
    return folder / "drafted.toml"


def stats(study, out, *options):
    assert main(["stats", str(study), f"--out={out}", *options]) == 0
    return findings(out)


def findings(out):
    return Statistics.result_in(json.loads((out / "restricted/results.json").read_text())).findings


@pytest.fixture(scope="module")
def out(drafted):
    stats(drafted, drafted.parent / "out", "--engine=local")
    return drafted.parent / "out"


def test_a_study_is_loaded_in_the_order_of_its_table(drafted):
    study, table = load_study(drafted), pd.read_csv(drafted.parent / "subjects.csv")
    assert study.ids == list(table["id"]) and list(study.sites) == list(table["site"])
    assert list(study.outcome) == list(table["diagnosis"] == "case")
    assert list(study.covariates["sex"]) == list(table["sex"])
    np.testing.assert_allclose(study.covariates["age"], table["age"])
    matrix = np.load(drafted.parent / "matrices" / f"{study.ids[9]}.npy")
    np.testing.assert_allclose(study.features[9], matrix[np.tril_indices(12, -1)], rtol=1e-6)
    assert len(set(study.names)) == 66 and not study.held_out.any()
    edit(other := drafted.with_name("study.toml"), "{ set =", "{ wave =")
    assert list(load_study(other).held_out) == list(table["wave"] == "test")


def test_a_drafted_study_gives_the_pooled_fit_and_what_python_gives(drafted, out):
    study, table = load_study(drafted), pd.read_csv(out / "restricted/export/edges.csv")
    X = np.where(study.features == 0, np.nan, study.features)
    assert_matches(table, X, study.outcome, study.sites, study.covariates, np.arange(0, 66, 6))
    assert set(table["subjects"]) == {118, 119} and len(table) == 66
    found = edgewise_test(
        study.features, study.outcome, study.sites, study.covariates, atlas=study.atlas, permutations=1000
    )
    np.testing.assert_allclose(table[["cohens_d", "p_fwe"]].T, [found.effect, found.p_fwe])
    assert np.flatnonzero(table["component"] == 1).tolist() == found.components[0].edges.tolist()
    np.testing.assert_allclose(pd.read_csv(out / "restricted/export/networks.csv")["t"], found.networks.t)


def test_effects_are_only_in_the_restricted_folder(out, tmp_path):
    whole, shared = Page(out / "restricted/report.html"), Page(out / "report.html")
    assert list(whole.figures) == ["effects", "significant", "network_effects", "forest"]
    assert "Exactly 119 subjects" in whole.text and "About 120 subjects" in shared.text
    assert "A few more were left out" in shared.text
    assert not shared.figures and f"Of 66 edges, {(findings(out).q <= 0.05).sum()} passed" in shared.text
    stored = json.loads((out / "results.json").read_text())
    assert stored["result"]["findings"] is None and "119" not in json.dumps(stored["result"])
    assert {path.name for path in out.iterdir() if path.is_file()} <= {"results.json", "report.html", ".lock"}
    assert stat.S_IMODE((out / "restricted/export/edges.csv").stat().st_mode) == 0o600
    write_report(out, tmp_path)
    assert Page(tmp_path / "restricted/report.html").rows == whole.rows


@pytest.mark.parametrize("engine", ["ray", "local"])
def test_masks_an_engine_and_a_lost_site_change_nothing(drafted, out, tmp_path, monkeypatch, engine):
    exchange, lost = LocalEngine.exchange, []

    def lose_a_site(running, message):
        if Request.FromString(message).permutation.HasField("batch") and not lost:
            lost.append(running.sites[0].name)
            running.sites[0] = Site(running.sites[0].setup)
            raise SitesRestarted(lost)
        return exchange(running, message)

    monkeypatch.setattr(LocalEngine, "exchange", lose_a_site)
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    (masked := drafted.with_name("masked.toml")).write_text(
        drafted.read_text() + "\n[privacy]\nmasked = true"
    )
    found, usual = stats(masked, tmp_path, f"--engine={engine}"), findings(out)
    np.testing.assert_allclose([found.t, found.p_fwe], [usual.t, usual.p_fwe], rtol=1e-9)
    assert len(lost) == (engine == "local")


def test_a_number_is_tested_from_a_study_file(drafted, tmp_path):
    (path := drafted.with_name("age.toml")).write_text(
        '[data]\nsubjects = "subjects.csv"\nid = "id"\nsite = "site"\ntarget = "age"\ncovariates = ["sex"]\n'
        'files = "matrices/{id}.npy"\nkind = "correlation"\n[features]\nlogarithm = true'
    )
    found, study = stats(path, tmp_path, "--engine=local", "--permutations=0"), load_study(path)
    assert_matches(found, study.features, study.outcome, study.sites, study.covariates, np.arange(3))
    assert study.outcome.min() > 8 and np.isin(study.features[-1], load_study(drafted).features[-1]).all()
    assert "partial_r" in pd.read_csv(tmp_path / "restricted/export/edges.csv") and found.p_fwe is None
    assert "The target is age" in Page(tmp_path / "report.html").text


def test_several_classes_are_loaded_by_name_and_not_tested(drafted, tmp_path, capsys):
    (path := drafted.with_name("three.toml")).write_text(
        '[data]\nsubjects = "subjects.csv"\nid = "id"\nlabel = "site"\nfiles = "matrices/{id}.npy"\n'
        'kind = "correlation"\nclasses = { a = ["site1"], b = ["site2"], c = ["site3"] }'
    )
    expected = pd.read_csv(drafted.parent / "subjects.csv")["site"].map(
        {"site1": "a", "site2": "b", "site3": "c"}
    )
    assert list(load_study(path).outcome) == list(expected)
    assert main(["stats", str(path), f"--out={tmp_path}"]) == 2 and "two groups" in capsys.readouterr().err


def test_a_site_that_is_held_out_stays_out(drafted, tmp_path, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    text = drafted.read_text().replace("[data]", '[data]\nheld_out = { site = "site2" }')
    (path := drafted.with_name("apart.toml")).write_text(text)
    found, study = stats(path, tmp_path, "--engine=local"), load_study(path)
    assert (found.counts.sites, found.counts.subjects) == (2, np.sum(~study.held_out) - 1)


def test_a_table_of_people_who_are_at_two_sites_counts_each_once(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 200))[np.r_[:60, :20]] + rng.normal(0, 0.1, (80, 200))
    table = pd.DataFrame(values).add_prefix("=volume").assign(id=range(80), dx=np.arange(80) % 2)
    table.assign(place=np.repeat(["a", "b"], [40, 40])).to_csv(tmp_path / "all.csv", index=False)
    (study := tmp_path / "study.toml").write_text(
        '[data]\nsubjects = "all.csv"\nid = "id"\nsite = "place"\nlabel = "dx"\ncase = 1\ncontrol = 0\n'
        'kind = "features"\n[analysis]\nname = "statistics"\npermutations = 50'
    )
    found = stats(study, out := tmp_path / "out", "--engine=local")
    assert (found.counts.subjects, found.counts.repeated, found.permutations) == (60, 20, 50)
    assert list(Page(out / "restricted/report.html").figures) == ["strongest", "forest"]
    assert pd.read_csv(out / "restricted/export/features.csv")["name"][0] == "'=volume0"


def test_a_consortium_approves_runs_and_audits_it(enrolled):  # noqa: F811
    path = enrolled / HUB / "study.toml"
    assert 'name = "statistics"' in enrolled.run(HUB, "stats study.toml", 2)
    path.write_text(path.read_text().split("[model]")[0] + '[analysis]\nname = "statistics"\n')
    assert "plain_sums = true" in enrolled.run("north", APPROVE, 2)
    for name in enrolled.names:
        edit(enrolled / name / "site.toml", "plain_sums = false", "plain_sums = true")
    shown = enrolled.run("north", APPROVE)
    assert "Sums for group statistics" in shown and "permutations" not in shown
    path.write_text(path.read_text() + "permutations = 500")
    assert "permuted_sums = true" in enrolled.run("north", APPROVE, 2)
    for name in enrolled.names:
        edit(enrolled / name / "site.toml", "permuted_sums = false", "permuted_sums = true")
    assert "can be rebuilt" in enrolled.approve()[0]
    with enrolled.agents():
        assert "fewer permutations than the 500" in enrolled.run(HUB, "stats study.toml")
    found = findings(enrolled / HUB / "statistics")
    (pooled := enrolled / HUB / "pooled.toml").write_text(enrolled.all_simulated_data())
    study = load_study(pooled)
    assert_matches(found, study.features, study.outcome, study.sites, None, np.arange(5))
    assert found.permutations == 120 and set(found.withheld) == set(enrolled.names)
    assert "Sums under permutations" in enrolled.run("north", "site audit site.toml")
