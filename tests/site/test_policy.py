"""The site is in charge: the table in docs/privacy/what-leaves.md, the approved study, and the limits."""

import re
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses import find_operation
from federated.analyses.gp.analysis import GaussianProcess
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.objective.model import COUPLINGS
from federated.errors import InputError
from federated.features.preparation import Preparation
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.site.privacy.operation import Operation
from federated.site.privacy.policy import Policy, Withheld
from federated.site.site import Site
from tests.cohorts import MODEL, cohort, setups
from tests.docs import outputs
from tests.masking import ask, with_identities
from tests.site.requests import PLAN, ROSTER, setup, start, step

PERMISSIONS = ("site_figures", "weights", "plain_sums", "leave_out")
SHARED = replace(MODEL, coupling="shared")
SOUND = {"search": {"folds": 3, "points": 2}, "resample": {"point_of_resample": [0] * 1000}}


# What each column's study may send, written out by hand. Any other output is no part of it.
COMMON = {
    "always": "masking overlap overlap_test forget comparison screening open side_counts targets "
    "columns schema ready search grid resample interval tally membership rules headcount small_counts "
    "breakdown performance keep_predictions",
    "site_figures": "census site_scores site_table",
}
LINEAR = {"always": f"{COMMON['always']} solver spread recall calibration save", "weights": "weights"}
WITH_A_MEAN = COMMON | LINEAR | {"plain_sums": "mean_solver mean moments as_new_site"}
NEEDS = {
    "multitask": COMMON | LINEAR,
    "separate": COMMON | LINEAR,
    "pooled": WITH_A_MEAN,
    "shared": WITH_A_MEAN,
    "gp": COMMON | {"always": f"{COMMON['always']} gp"},
}
KINDS = {field.name for field in Request.DESCRIPTOR.oneofs_by_name["kind"].fields} - {"call"}
KINDS |= {"ready", "mean_solver"}


def opened(policy):
    site = Site(setups([cohort(0, 20, 20)], policy)[0])
    assert ask(site, open={}).HasField("summands")
    return site


def serves(policy, kind, sits_out="", roster=ROSTER):
    if (operation := policy.approved.operation(kind)) is None:
        return False
    try:
        policy.check(Request(sits_out=sits_out), operation.sends, roster)
    except (InputError, Withheld):
        return False
    return True


def test_the_page_is_made_from_the_operations():
    page = outputs.TABLE.search(outputs.PAGE.read_text("utf-8"))[0]
    assert page == outputs.generated(), "Run `python -m tests.docs.outputs`."


def test_every_kind_of_request_is_an_operation():
    assert not [kind for kind in KINDS if find_operation(kind) is None]


@pytest.mark.parametrize("column", [*COUPLINGS, "gp"])
@pytest.mark.parametrize("learns", [False, True])
def test_each_request_needs_its_consent(column, learns):
    plan = replace(PLAN, preparation=Preparation(combat=learns))
    study = (
        GaussianProcess(GpModel(), plan) if column == "gp" else Linear(replace(MODEL, coupling=column), plan)
    )
    for allowed in ([], *([name] for name in PERMISSIONS), PERMISSIONS):
        policy = Policy(**dict.fromkeys(allowed, True), approved=study)
        expected = {kind for need in ("always", *allowed) for kind in NEEDS[column].get(need, "").split()}
        expected |= {"preparation"} if learns and "plain_sums" in allowed else set()
        assert {kind for kind in KINDS if serves(policy, kind)} == expected
        assert not serves(policy, "tally", "site1")


@pytest.mark.parametrize("field", ["sends", "limits", "as_approved", "answer"])
def test_an_operation_cannot_lack_a_part(field):
    parts = vars(find_operation("tally"))
    for wrong in ({name: part for name, part in parts.items() if name != field}, parts | {field: None}):
        with pytest.raises(TypeError):
            Operation(**wrong)
    with pytest.raises(TypeError):
        replace(parts["sends"], consent="simulated")


@pytest.mark.parametrize("coupling", ["pooled", "shared"])
def test_a_site_that_serves_any_study_still_needs_plain_sums(coupling):
    for stated in (False, True):
        assert "plain_sums = true" in ask(opened(Policy()), **setup(stated, coupling=coupling)).failure.cause


@pytest.mark.parametrize("coupling", ["pooled", "shared"])
def test_plain_sums_cannot_be_had_under_the_title_of_squared_ones(coupling):
    site = opened(Policy(plain_sums=True))
    assert "misstates" in ask(site, **setup(coupling=coupling, splits=[0])).failure.cause
    assert ask(site, **setup(True, coupling=coupling, splits=[0])).HasField("summands")
    first = step(start={"task": {"lam": 0.1, "gamma": 0.1, "mu": 1}, "subjects": 160, "mean_square": 1})
    assert ask(site, **first).HasField("failure")
    assert ask(site, solver=first["solver"] | {"plain_sums": True}).HasField("summands")


@pytest.mark.parametrize(
    ("study", "need"),
    [
        (Linear(SHARED, PLAN), "plain_sums"),
        (Linear(MODEL, replace(PLAN, preparation=Preparation(combat=True))), "plain_sums"),
        (Linear(MODEL, replace(PLAN, leave_site_out=True)), "leave_out"),
    ],
)
def test_a_study_can_be_refused_before_it_starts(study, need):
    with pytest.raises(InputError, match=f"{need} = true"):
        Policy(approved=study).check_study()
    Policy(approved=study, **{need: True}).check_study()


def test_leaving_a_site_out_needs_four_sites():
    policy = Policy(
        leave_out=True, plain_sums=True, approved=Linear(SHARED, replace(PLAN, leave_site_out=True))
    )
    policy.check_study(4)
    assert serves(policy, "tally", "site1")
    assert not serves(policy, "tally", "stranger")
    assert not serves(policy, "tally", "site1", ROSTER[:3])
    assert not serves(replace(policy, leave_out=False), "tally", "site1")
    with pytest.raises(InputError, match="if 3 remain"):
        policy.check_study(3)


@pytest.mark.parametrize(
    "request_", [{}, {"call": {"operation": "schema"}}, {"call": {"operation": "no.such"}}]
)
def test_an_unknown_request_is_refused(request_):
    assert "does not know" in ask(opened(Policy()), **request_).failure.cause
    assert "no part of" in ask(opened(Policy(approved=Linear(MODEL, PLAN))), **request_).failure.cause


@pytest.mark.parametrize("least", [{"min_count": 41}, {"min_cohort": 41}])
def test_a_cohort_that_is_too_small_cannot_be_used_by_skipping_the_check(least):
    site = Site(setups([cohort(0, 20, 20)], Policy(**least, approved=Linear(MODEL, PLAN)))[0])
    assert "before it has checked" in ask(site, search=SOUND["search"]).failure.cause
    assert re.search(f"fewer than 41.*lower {min(least)}", ask(site, open={}).failure.cause)
    assert "before it has checked" in ask(site, search=SOUND["search"]).failure.cause


def test_screening_totals_cannot_change_between_attempts(tmp_path):
    policy = Policy(approved=Linear(MODEL, PLAN))
    (own,) = with_identities(setups([cohort(0, 20, 20)], policy, folder=tmp_path))

    def cause(site, *totals):
        return ask(site, open={"screening": pack(np.array([totals]))} if totals else {}).failure.cause

    first, accepted = Site(own), "sends no sum before masks"  # which comes after the totals are checked
    assert accepted in cause(first, 90.0, 10.0, 5.0)
    for site in (first, Site(own)):
        assert "totals differ" in cause(site, 90.0, 10.0, 5.000001)
        assert "totals differ" in cause(site)
        assert accepted in cause(site, 90.0, 10.0, 5.0)
    (record,) = tmp_path.iterdir()
    assert accepted in cause(Site(replace(own, identity=replace(own.identity, study=b"next"))), 1.0, 2.0, 3.0)
    for content, problem in (('{"format": 2}', "newer release"), ("", "damaged"), ("[]", "damaged")):
        record.write_text(content)
        assert problem in cause(Site(own), 90.0, 10.0, 5.0)


@pytest.mark.parametrize(
    "request_",
    [
        setup(batch_size=2**31),
        setup(n_sites=0),
        setup(splits=[-1001]),
        setup(tol=np.nan),
        setup(centres=pack(np.zeros((5001, 3)))),
        setup(centres={"type": "FLOAT64", "shape": [6, 3]}),
        start(lam=np.inf),
        step(path=256),
        step(iterate={"repeats": 2**31}),
        step(answer=pack(np.array([1, np.nan], np.float32))),
        step(certify={"multiples": [2, np.inf]}),
        {"solver": {"round": {"steps": [{}] * 257}}},
        {"open": {"screening": pack(np.full((1, 3), np.nan))}},
        {"preparation": {"learnt": {"arrays": {"mean": pack(np.array([np.inf]))}}}},
        {"search": {"folds": 101, "points": 1}},
        {"search": {"folds": 5, "points": 2**31}},
        {"search": {"folds": 20, "points": 2500, "nested": True}},
        {"grid": {"resamples": 2**31}},
        {"resample": {"point_of_resample": [0] * 1001}},
        {"interval": {"points": [0] * 1001}},
        {"calibration": {"point": 2**31}},
        {"tally": {"predictions": {"point_of_fold": [0] * 101}}},
        {"save": {"model_id": "a", "description": "[" * 10**6}},
    ],
)
def test_every_site_refuses_what_is_oversized_malformed_or_not_finite(request_):
    assert ask(opened(Policy(plain_sums=True)), **request_).failure.cause.startswith(
        "It refuses a request with"
    )
