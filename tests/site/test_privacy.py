"""What leaves a site, seen on the wire."""

import json
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.site.fits import Fits
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.errors import SubjectError
from federated.protocol.arrays import dtype_of, unpack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.fixed_point import Form, Words, large_array
from federated.protocol.scoring_pb2 import GridRequest
from federated.protocol.weights_pb2 import SaveRequest, WeightsRequest
from federated.site.privacy.masks import Mask, Masks
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.validation.plan import Plan
from tests.cohorts import MODEL, cohort, setups
from tests.masking import Tapped, with_identities

COHORTS = [cohort(0, 30, 27, held_out=14), cohort(1, 33, 20, held_out=1), cohort(2, 27, 2)]
PLAN = Plan(lam=(0.1, 0.01), gamma=(0.1,), folds=3)
DENSE = Plan(lam=(0.001,), gamma=(0.1,), folds=3)
WIDE = [cohort(seed, 21 + seed, 20, held_out=12, features=600) for seed in range(3)]  # so, large arrays


def tapped(sites, model=MODEL, masked=False, plan=PLAN):
    engine = Tapped(sites)
    with engine:
        federation = Federation(engine, masked)
        results = train(federation, open_cohorts(federation), model, plan)
        federation.releases(Request(weights={}))
    engine.heard = [
        (Request.FromString(request).WhichOneof("kind"), reply)
        for request, replies in engine.traffic
        for reply in replies
    ]
    return results, engine


def wire_of(engine):
    """All the traffic, both ways."""
    return b"".join(message for request, replies in engine.traffic for message in (request, *replies))


def read_alone(engine):
    """Each site's large arrays, decoded from its own words as if there were no masks."""
    decoded = []
    for message, replies in engine.traffic:
        request = Request.FromString(message)
        exponents = request.masking.exponents.of_array or request.guess.of_array
        for reply in (Reply.FromString(reply).masking for reply in replies):
            if reply.HasField("exact"):
                arrays = reply.exact.forms.arrays
                forms = [form for a in arrays if (form := Form(dtype_of(a), tuple(a.shape))).is_large]
            if words := reply.words or reply.exact.words:
                parts = zip(Words(forms).arrays(Words(forms).runs(words)), exponents, forms, strict=True)
                decoded += [large_array(*part).tobytes() for part in parts]
    return b"".join(decoded)


def private_values(site, subjects):
    final = site.part(Fits).final
    return {
        "rows": subjects.features,
        "weights": final.weights[None],
        "squared weights": final.weights[None] ** 2,
        "predictions": final.decision[None],
        "cross-validated predictions": site.evaluation.search.outer.decisions,
    }


def found_in(wire, engine, cohorts):
    """What private things are in these bytes, at any offset: one float64, or two float32 in a row."""
    windows = np.ndarray(len(wire) - 7, "<u8", wire, strides=1)
    wanted, found = {}, set()
    for site, subjects in zip(engine.sites, cohorts, strict=True):
        for what, values in private_values(site, subjects).items():
            telling = np.abs(values - values.round()) > 1e-6  # 0 and ±1 are in any message
            single = values.astype("<f4")
            pairs = np.stack([single[:, :-1], single[:, 1:]], axis=-1)[telling[:, :-1] & telling[:, 1:]]
            assert telling.sum() >= 10
            wanted.setdefault(what, []).extend([values[telling].view("<u8"), pairs.view("<u8").ravel()])
        labels = (subjects.labels, subjects.labels > 0, subjects.labels.astype(float))
        found |= {"labels" for form in labels if form.tobytes() in wire}
        found |= {"ids" for name in subjects.ids if name.encode() in wire}
    seen = np.sort(windows)
    for what, parts in wanted.items():
        values = np.concatenate(parts)
        if (seen[np.minimum(np.searchsorted(seen, values), len(seen) - 1)] == values).any():
            found.add(what)
    return found


@pytest.mark.parametrize("coupling", ["multitask", "separate", "shared"])
def test_a_consortiums_traffic_holds_no_id_row_label_prediction_or_weight(coupling):
    model = replace(MODEL, n_features=600, coupling=coupling)
    policy = Policy(site_figures=True, plain_sums=coupling == "shared", approved=Linear(model, DENSE))
    results, engine = tapped(with_identities(setups(WIDE, policy)), model, masked=True, plan=DENSE)
    assert found_in(wire_of(engine) + read_alone(engine), engine, WIDE) == set()
    replies = [Reply.FromString(reply) for _, reply in engine.heard]
    assert {reply.WhichOneof("kind") for reply in replies} == {"masking", "release"}
    assert sum(reply.masking.HasField("words") for reply in replies) > 9
    for form in (form for reply in replies for form in reply.masking.exact.forms.arrays):
        assert not form.data
    plain, _ = tapped(setups(WIDE, replace(policy, approved=None)), model, plan=DENSE)
    assert results["model"]["objective"] == pytest.approx(plain["model"]["objective"], rel=1e-3)
    assert results["cohort"] == plain["cohort"]


def test_that_search_finds_unmasked_weights_and_whatever_is_planted():
    model = replace(MODEL, n_features=600)
    _, engine = tapped(setups(WIDE, Policy()), model)
    assert found_in(wire_of(engine), engine, WIDE) == {"squared weights"}
    planted = {what: values[0] for what, values in private_values(engine.sites[1], WIDE[1]).items()}
    for what, values in planted.items():
        for dtype in ("f4", "f8"):
            assert found_in(b"odd" + values.astype(dtype).tobytes(), engine, WIDE) == {what}
    assert found_in(WIDE[2].ids[7].encode() + WIDE[0].labels.tobytes(), engine, WIDE) == {"ids", "labels"}


def test_it_is_the_masks_that_hide_the_weights_and_not_the_number_format(monkeypatch):
    monkeypatch.setattr(Masks, "next", lambda self: Mask([]))
    _, engine = tapped(setups(WIDE, Policy()), replace(MODEL, n_features=600), masked=True, plan=DENSE)
    assert found_in(read_alone(engine), engine, WIDE) == {"squared weights"}


def test_no_plain_array_has_an_entry_per_subject():
    _, engine = tapped(setups(COHORTS))
    shapes = {
        n for _, reply in engine.heard for a in Reply.FromString(reply).summands.arrays for n in a.shape
    }
    assert shapes and not shapes & {57, 43, 53, 52, 29}


def test_a_real_sites_own_figures_keep_to_the_minimum_count():
    excluded = {"no scan": 7, "motion": 1}
    cohorts = [
        replace(cohort(0, 60, 60, effect=0.5), excluded=excluded, with_flat_regions=2),
        cohort(1, 30, 0),
        cohort(2, 27, 2),
        cohort(3, 20, 20, effect=2.2),
    ]
    exact, _ = tapped(setups(cohorts))
    results, engine = tapped(setups(cohorts, Policy(site_figures=True)))
    large, one_class, few_cases, few_errors = results["sites"]
    assert exact["sites"][0]["cohort"]["excluded_by_reason"] == excluded
    assert large["cohort"]["excluded_by_reason"] == {"no scan": 5}
    assert (large["cohort"]["excluded"], large["cohort"]["with_flat_regions"]) == (5, 0)
    assert large["cross_validation"] == exact["sites"][0]["cross_validation"]
    for site in (one_class, few_cases):
        assert site["cohort"] == site["cross_validation"] == {"withheld": "fewer than 5 subjects in a class"}
    assert any(
        15 < 20 * exact["sites"][3]["cross_validation"][s] < 20 for s in ("sensitivity", "specificity")
    )
    assert "wrong answers" in few_errors["cross_validation"]["withheld"]
    replies = [(kind, Reply.FromString(reply)) for kind, reply in engine.heard]
    histograms = [unpack(reply.summands.arrays[1]) for kind, reply in replies if kind == "tally"]
    assert [histogram.sum() for histogram in histograms] == [120, 0, 0, 40]
    (scores,) = [reply.release.scores for _, reply in replies if reply.release.HasField("scores")]
    assert unpack(scores.tally.histogram).tolist() == [[60], [60]]
    assert results["cross_validation"]["auc"] is None is not exact["cross_validation"]["auc"]


def test_by_default_a_site_releases_only_its_schema_and_rules():
    results, engine = tapped(setups(COHORTS, Policy()))
    answer = engine.sites[0].answer(Request(weights=WeightsRequest()).SerializeToString())
    assert Reply.FromString(answer).release.HasField("withheld")
    released = {Reply.FromString(reply).release.WhichOneof("kind") for _, reply in engine.heard}
    assert released == {None, "schema", "rules", "withheld"}
    withheld = {"withheld": "the site's policy"}
    assert all(site["cohort"] == site["cross_validation"] == withheld for site in results["sites"])
    assert results["cross_validation"]["baseline"]["auc"] is results["cross_validation"]["auc"] is None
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
    folds = [tapped([site])[1].sites[0].evaluation.search.outer.folds for site in sites]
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

    monkeypatch.setattr("federated.validation.site.evaluation.Evaluation.grid", fail)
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
