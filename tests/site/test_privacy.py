"""What leaves a site, seen on the wire."""

import json
from dataclasses import replace

import numpy as np
import pytest

from federated.coordinator.plan import Plan
from federated.engines.local import LocalEngine
from federated.errors import SubjectError
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.scoring_pb2 import GridRequest
from federated.protocol.weights_pb2 import SaveRequest, WeightsRequest
from federated.site.policy import Policy
from federated.site.setup import SiteSetup
from federated.site.site import Site
from tests.cohorts import cohort, run, setups

COHORTS = [cohort(0, 30, 27, held_out=14), cohort(1, 33, 20, held_out=1), cohort(2, 27, 2)]
PLAN = Plan(lam=(0.1, 0.01), gamma=(0.1,), folds=3)


class Tapped(LocalEngine):
    def __init__(self, sites):
        super().__init__(sites)
        self.heard = []

    def exchange(self, request):
        replies = super().exchange(request)
        self.heard += [(Request.FromString(request).WhichOneof("kind"), reply) for reply in replies]
        return replies


def tapped(sites):
    engine = Tapped(sites)
    return run(None, PLAN, engine=lambda _: engine), engine


def test_no_id_row_label_list_prediction_or_weight_is_sent():
    _, engine = tapped(setups(COHORTS, Policy(site_figures=True)))
    wire = b"".join(reply for _, reply in engine.heard)
    assert b"patient" not in wire
    for site, subjects in zip(engine.sites, COHORTS, strict=True):
        final = site.fits.final
        private = np.concatenate(
            [
                subjects.features.ravel(),
                final.weights,
                final.decision,
                *site._evaluation.search.outer.decisions,
            ]
        )
        private = private[np.abs(private - private.round()) > 1e-3]  # 0 and ±1 are in any message
        assert len(private) > 400
        assert not any(value.tobytes() in wire for value in private)
        assert subjects.labels.tobytes() not in wire
    for _, reply in engine.heard:
        for array in Reply.FromString(reply).summands.arrays:
            assert not {57, 43, 53, 52, 29} & set(array.shape), "an array has an entry per subject"


def test_by_default_a_site_releases_only_its_schema():
    results, engine = tapped(setups(COHORTS, Policy()))
    answer = engine.sites[0].answer(Request(weights=WeightsRequest()).SerializeToString())
    assert Reply.FromString(answer).release.HasField("withheld")
    released = {Reply.FromString(reply).release.WhichOneof("kind") for _, reply in engine.heard}
    assert released == {None, "schema", "withheld"}
    withheld = {"withheld": "the site's policy"}
    assert all(site["cohort"] == site["cross_validation"] == withheld for site in results["sites"])
    assert results["cross_validation"]["baseline"]["auc"] is None
    assert results["estimate"]["within_site_auc"]["value"] > 0.6


def test_figures_about_a_few_subjects_stay_at_the_site():
    results, engine = tapped(setups(COHORTS))
    assert (results["cohort"]["held_out"], results["held_out"]["subjects"]) == (15, 14)
    assert results["sites"][1]["held_out"] == {"withheld": "fewer than 5 subjects to score"}
    assert results["sites"][2]["cross_validation"] == {"withheld": "fewer than 5 subjects in a class"}
    tallies = [Reply.FromString(reply).summands.arrays for kind, reply in engine.heard if kind == "tally"]
    slots = np.concatenate([unpack(histogram).sum(axis=0) for _, histogram, _ in tallies])
    assert slots[slots > 0].min() == 5


def test_a_lone_held_out_subject_leaves_no_trace():
    changed = replace(COHORTS[1], labels=np.where(COHORTS[1].held_out, -COHORTS[1].labels, COHORTS[1].labels))
    heard = [tapped(setups([COHORTS[0], second]))[1].heard for second in (COHORTS[1], changed)]
    assert heard[0] == heard[1]


def test_nothing_public_fixes_a_sites_draws():
    sites = [SiteSetup("same name", COHORTS[0]) for _ in range(2)]
    folds = [tapped([site])[1].sites[0]._evaluation.search.outer.folds for site in sites]
    assert (folds[0] != folds[1]).any()
    assert repr(sites[0].secret) not in repr(sites[0])


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (SubjectError("patient-7.npy is empty.", cause="A file is empty."), "A file is empty."),
        (KeyError("patient-7"), "Unexpected KeyError; the site's log has the detail."),
    ],
)
def test_the_detail_of_an_error_goes_only_to_the_sites_log(error, cause, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr("federated.site.evaluation.Evaluation.grid", fail)
    site = Site(SiteSetup("a", COHORTS[0], log=tmp_path / "site.log"))
    reply = site.answer(Request(grid=GridRequest()).SerializeToString())
    assert Reply.FromString(reply).failure.cause == cause
    assert b"patient" not in reply
    assert "patient-7" in (tmp_path / "site.log").read_text()


def test_the_coordinator_cannot_name_a_path(tmp_path):
    _, engine = tapped(setups(COHORTS[:1], folder=tmp_path / "site"))
    before = sorted(tmp_path.rglob("*"))
    request = Request(save=SaveRequest(model_id="x/../../y", description=json.dumps({})))
    assert "refuses" in Reply.FromString(engine.sites[0].answer(request.SerializeToString())).failure.cause
    assert sorted(tmp_path.rglob("*")) == before
