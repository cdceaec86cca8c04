"""The analysis of docs/guides/add-an-analysis.md, from a package of its own."""

import json
import os
import shutil
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

from federated import InputError, SiteError, predict_study, run_study, write_report
from federated.coordinator.cohorts import open_cohorts
from federated.engines.local import LocalEngine
from federated.errors import SitesRestarted
from federated.extending import call
from federated.protocol.envelope_pb2 import Request
from federated.site.site import Site
from tests.consortium.conftest import _enrolled, enrolled  # noqa: F401
from tests.consortium.deployment import APPROVE, HUB, edit
from tests.docs.pages import blocks
from tests.report.pages import Page

CODE, PROJECT, TABLE = (text for _, text in blocks("docs/guides/add-an-analysis.md"))
SUMS = "covariate_means.sums"


@pytest.fixture(autouse=True)
def installed(tmp_path_factory, monkeypatch):
    """The files that pip would write. Gives the package's metadata."""
    folder, project = tmp_path_factory.mktemp("packages"), tomllib.loads(PROJECT)["project"]
    (folder / "covariate_means.py").write_text(CODE)
    (about := folder / "covariate_means-1.0.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, points),) = project["entry-points"].items()
    (about / "entry_points.txt").write_text(
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items())
    )
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep if os.getenv("PYTHONPATH") else None)
    yield about / "METADATA"
    sys.modules.pop("covariate_means", None)


@pytest.fixture
def study(enrolled):  # noqa: F811
    rng = np.random.default_rng(0)
    for path in (enrolled / name / "subjects.csv" for name in enrolled.names):
        pd.read_csv(path).assign(age=lambda table: rng.uniform(8, 40, len(table))).to_csv(path, index=False)
    (path := enrolled / HUB / "simulated.toml").write_text(
        f'{enrolled.all_simulated_data()}covariates = ["age"]\n[privacy]\nmasked = true\n{TABLE}'
    )
    return path


def propose(deployment, *, plain_sums=True):
    path = deployment / HUB / "study.toml"
    path.write_text(path.read_text().split("[model]")[0] + TABLE)
    for name in deployment.names:
        edit(deployment / name / "site.toml", '# covariates = ["age", "sex"]', 'covariates = ["age"]')
        edit(deployment / name / "site.toml", "plain_sums = false", f"plain_sums = {json.dumps(plain_sums)}")
    return path


def check(results, study, out):
    means = pd.read_csv(study.parents[1] / "everyone.csv").groupby("diagnosis")["age"].mean().round(3)
    assert results["result"] == {
        "covariates": ["age"],
        "cases": [means["case"]],
        "controls": [means["control"]],
    }
    assert results["privacy"]["masked"] and results["package"] == "covariate-means 1.0"
    whole = Page(out / "restricted/report.html")
    assert ["age", str(means["case"]), str(means["control"])] in whole.rows
    assert ["Sums of the covariates", "masked sum"] in [row[:2] for row in whole.rows]
    for name in ("results.json", "report.html"):
        assert str(means["case"]) not in (out / name).read_text(encoding="utf-8")


def test_it_is_short():
    assert len((CODE + PROJECT + TABLE).splitlines()) < 100


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_it_runs_on_simulated_sites(study, tmp_path, engine):
    results = run_study(study, out := tmp_path / "out", engine=engine)
    (out / "restricted/report.html").unlink()
    write_report(out)
    check(results, study, out)


def test_it_has_no_model_to_predict_with(study, tmp_path):
    run_study(study, out := tmp_path / "out", engine="local")
    with pytest.raises(InputError, match="saves no model"):
        predict_study(out, study)


def test_it_goes_on_after_a_site_restarts(study, tmp_path, monkeypatch):
    exchange, lost = LocalEngine.exchange, []

    def lose_a_site(engine, message):
        if Request.FromString(message).HasField("call") and not lost:
            lost.append(engine.sites[0].name)
            engine.sites[0] = Site(engine.sites[0].setup)
            raise SitesRestarted(lost)
        return exchange(engine, message)

    monkeypatch.setattr(LocalEngine, "exchange", lose_a_site)
    results = run_study(study, tmp_path / "out", engine="local")
    assert results["resumed"]["attempts"] == 2
    check(results, study, tmp_path / "out")


def test_a_consortium_approves_runs_and_audits_it(enrolled, study):  # noqa: F811
    propose(enrolled)
    shown = enrolled.approve()[0]
    assert "covariate-means 1.0" in shown and "Each covariate's count and sum" in shown
    assert "solver" not in shown and "baseline" not in shown
    with enrolled.agents():
        assert "The covariates' means" in enrolled.run(HUB, "fit study.toml")
    out = enrolled / HUB / "results"
    check(json.loads((out / "restricted/results.json").read_text()), study, out)
    assert "Sums of the covariates" in enrolled.run("north", "site audit site.toml")
    with enrolled.serving() as federation:
        open_cohorts(federation)
        for request, cause in (
            (Request(search={"folds": 3, "points": 1}), "no part of the study"),
            (call(SUMS, rows=np.ones(1)), "1 for arrays"),
        ):
            with pytest.raises(SiteError, match=cause):
                federation.total(request)


def test_a_site_that_approved_another_study_refuses_it(enrolled):  # noqa: F811
    enrolled.approve()
    with enrolled.serving() as federation, pytest.raises(SiteError, match="no part of the study"):
        open_cohorts(federation)
        federation.total(call(SUMS))


def test_approval_needs_the_consent_the_package_and_its_version(enrolled, study, installed):  # noqa: F811
    propose(enrolled, plain_sums=False)
    assert "plain_sums = true" in enrolled.run("north", APPROVE, 2)
    edit(enrolled / "north/site.toml", "plain_sums = false", "plain_sums = true")
    study_hash = enrolled.study_hash()
    edit(installed, "1.0", "1.1")
    assert enrolled.study_hash() != study_hash
    enrolled.run("north", f"{APPROVE} --hash {study_hash}", 2)
    shutil.rmtree(installed.parent)
    assert "No analysis 'covariate_means' is installed" in enrolled.run("north", APPROVE, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("digits = 3", "'digits' is not a setting under .analysis.. It takes: name, decimals"),
        ('decimals = "many"', "decimals: Input should be a valid integer"),
        ("[model]", r"\[model\] has no effect beside"),
    ],
)
def test_its_settings_are_checked(study, tmp_path, line, message):
    edit(study, "decimals = 3", line)
    with pytest.raises(InputError, match=f"simulated.toml.*{message}"):
        run_study(study, tmp_path / "out", engine="local")
