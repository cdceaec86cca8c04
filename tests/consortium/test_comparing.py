"""A comparison at real sites, each with a secret of its own."""

import json
import re
from collections import Counter

import pytest

from federated import SiteError, compare_study, predict_study
from federated.cli.audit import audit_lines
from federated.coordinator.cohorts import open_cohorts
from federated.protocol.envelope_pb2 import Request
from federated.report.folder import draw_safely
from federated.results.comparison import finished
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.site.privacy.audit import summarise
from tests.consortium.deployment import APPROVE, HUB, edit
from tests.report.pages import Page
from tests.study.comparison.studies import check_same_folds, watch_training

MODELS = ["pooled-elastic_net", "separate-graphnet", "multitask-elastic_net", "gp"]


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("federated.study.comparison.draw_safely", lambda *_: None)


def propose(deployment, models=MODELS):
    study = deployment / HUB / "study.toml"
    edit(study, "folds = 5", f"folds = 3\n[compare]\nmodels = {json.dumps(models)}")
    edit(study, "0.0625, 0.03125, 0.015625", "0.06, 0.03")
    return study


def allow_plain_sums(deployment, *names):
    for name in names:
        edit(deployment / name / "site.toml", "plain_sums = false", "plain_sums = true")


def test_a_site_reads_which_models_it_approves_and_which_it_will_refuse(enrolled):
    single = enrolled.study_hash()
    assert "Add a line [compare]" in enrolled.run(HUB, "compare study.toml", 2)
    propose(enrolled)
    computed, rest = enrolled.run("north", APPROVE).split("What this site will refuse")
    refused, leaves = rest.split("What will leave this site")
    assert "A comparison of 4 models" in computed and all(name in computed for name in MODELS)
    assert "may also fit multitask-graphnet" in computed and enrolled.study_hash() != single
    assert [name for name in MODELS if name in refused] == ["pooled-elastic_net"]
    assert "ask the site" not in refused and "`federated site approve` again" in refused
    assert "will not run: pooled-elastic_net." in enrolled.run(HUB, "consortium propose study.toml")
    assert (
        "plain (not squared)" not in leaves and "each of 3 models" in leaves and "median distance" in leaves
    )
    allow_plain_sums(enrolled, "north")
    shown = enrolled.run("north", APPROVE)
    assert "will refuse" not in shown and "plain (not squared)" in shown
    assert "does not propose pooled-graphnet" in enrolled.run(HUB, "compare study.toml --models graphnet", 2)


def test_real_sites_compare_on_the_same_folds_and_one_refusal_costs_one_row(enrolled, monkeypatch):
    study, out, trained = propose(enrolled), enrolled / HUB / "out", watch_training(monkeypatch)
    allow_plain_sums(enrolled, "south", "west")
    enrolled.approve()
    allow_plain_sums(enrolled, "north")  # too late for this approval

    def withdraw(stage, *_):
        if stage.endswith("gp"):
            enrolled.run("west", f"site withdraw site.toml {enrolled.study_hash()}")

    with enrolled.agents():
        first = compare_study(study, out, models=MODELS[:3])
        with pytest.raises(SiteError, match="withdrawn"):
            compare_study(study, out, progress=withdraw)
    assert list(finished(first)) == MODELS[1:3] and first["privacy"] == {"masked": True}
    assert first["models"][0]["reason"].startswith("At site 'north': It refuses to send sums for the mean")
    assert "`federated site approve` again" in first["models"][0]["reason"]
    assert set(trained) == set(MODELS[1:3])
    check_same_folds(trained, folds=3)


def test_finished_models_stay_at_the_sites_and_are_reused(enrolled, monkeypatch):
    study, out, trained = propose(enrolled), enrolled / HUB / "out", watch_training(monkeypatch)
    allow_plain_sums(enrolled, *enrolled.names)
    enrolled.approve()
    with enrolled.agents():
        compare_study(study, out, models=["pooled-elastic_net", "gp"])
        comparison = compare_study(study, out)
        enrolled.run(HUB, "fit study.toml")
    assert [entry["reused"] for entry in comparison["models"]] == [True, False, False, True]
    assert len(trained) == 4
    check_same_folds(trained, folds=3)
    listed = enrolled.run("north", "site approvals site.toml")
    for name, found in finished(comparison).items():
        (model,) = (enrolled / "north").glob(f"state/study-1/[wg]*-{found['model']['id']}.npz")
        assert name == "gp" or f"{model.name} ({name})" in listed
        assert predict_study(model, enrolled / "north/site.toml").rows
    assert not list(out.rglob("*.npz")) and "sim0" not in (out / "comparison.json").read_text()


def test_after_reuse_the_report_still_matches_the_sites_audits(enrolled):
    study, out = propose(enrolled, MODELS[:2]), enrolled / HUB / "out"
    for name in enrolled.names:
        edit(enrolled / name / "site.toml", "[data]", '[data]\ncovariates = ["Age_at_scan"]')
        (path,) = read_settings(enrolled / name / "site.toml", SiteSettings).data.subjects
        header, *rows = path.read_text().splitlines()
        path.write_text("\n".join([f"{header},age_at_scan", *(f"{r},{i % 9}" for i, r in enumerate(rows))]))
    assert "covariates are Age_at_scan" in enrolled.run("north", APPROVE)
    enrolled.approve()
    with enrolled.agents():
        compare_study(study, out)
        comparison = compare_study(study, out)
    assert finished(comparison)[MODELS[1]]["cohort"]["covariates"] == ["Age_at_scan"]
    draw_safely(comparison, out)
    page, audited = Page(out / "restricted" / "report.html"), Counter()
    for name in enrolled.names:
        for line in audit_lines(summarise(enrolled / name / "state/audit.log")):
            if row := re.fullmatch(r"  ([A-Z].*?)  +([a-z ]+?)  +([\d,]+) +[\d,]+", line):
                audited[row[1], row[2]] += int(row[3].replace(",", ""))
    titles = {title for title, _ in audited}
    shown = {(row[0], row[1]): int(row[2].replace(",", "")) for row in page.rows if row[0] in titles}
    assert shown.keys() == audited.keys() and enrolled.study_hash() in page.text
    for key in ("The solver's sums", "masked sum"), ("That it is ready", "masked sum"):
        assert shown[key] == audited[key]
    assert [form for title, form in shown if title == "The site's own counts and scores"] == ["withheld"]
    assert shown["Which fits it has kept", "failure"] == 3


def test_a_site_serves_only_the_approved_model_that_is_in_hand(enrolled):
    propose(enrolled)
    enrolled.approve()
    with enrolled.serving() as federation:
        open_cohorts(federation)

        def refusal(**request):
            with pytest.raises(SiteError) as error:
                federation.total(Request(**request))
            return str(error.value)

        gp = {"begin": {"inference": "ep"}}
        assert "no part of the study" in refusal(comparison={"begin": "separate-elastic_net"})
        assert "plain_sums" in refusal(comparison={"begin": "pooled-elastic_net"})
        assert "no part of the study" in refusal(gp=gp)
        federation.total(Request(comparison={"begin": "gp"}))
        assert federation.total(Request(gp=gp))[0][0] == 120
        federation.total(Request(comparison={"begin": "multitask-elastic_net"}))
        setup = {"penalty": "elastic_net", "coupling": "pooled", "n_sites": 3, "batch_size": 1}
        assert "approved: coupling" in refusal(solver={"setup": setup})
        assert "no part of the study" in refusal(gp=gp)
        assert "model id" in refusal(comparison={"keep": "../secret"})
