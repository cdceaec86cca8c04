"""The site is in charge: the table in docs/privacy.md, the approved study, and the limits."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.objective.model import COUPLINGS
from federated.errors import InputError
from federated.features.preparation import Preparation
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.site.privacy.policy import OUTPUT_OF, OUTPUTS, Approved, Policy, Withheld
from federated.site.site import Site
from tests.cohorts import MODEL, cohort, setups
from tests.masking import ask, with_identities
from tests.site.requests import PLAN, ROSTER, setup, start, step

PERMISSIONS = ("site_figures", "weights", "plain_sums", "leave_out")
SHARED = replace(MODEL, coupling="shared")
SOUND = {"search": {"folds": 3, "cells": 2}, "resample": {"cell_of_resample": [0] * 1000}}


def documented():
    """The page's table, as (output, column, what it needs)."""
    page = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text(encoding="utf-8")
    table = re.search(r"^\| Output \|.*?\n\n", page, re.MULTILINE | re.DOTALL)[0]
    (_, *columns), _, *rows = (
        [c.strip(" `") for c in row.split("|")[1:-1]] for row in table.strip().split("\n")
    )
    return [(title, *cell) for title, *needs in rows for cell in zip(columns, needs, strict=True)]


def opened(policy):
    site = Site(setups([cohort(0, 20, 20)], policy)[0])
    assert ask(site, open={}).HasField("summands")
    return site


def serves(policy, request):
    try:
        policy.check(request, ROSTER)
    except (InputError, Withheld):
        return False
    return True


def test_the_page_covers_every_output_coupling_and_request():
    cells = {(title, column) for title, column, _ in documented()}
    assert cells == {(output.title, column) for output in OUTPUTS for column in (*COUPLINGS, "gp")}
    assert set(OUTPUT_OF) == {field.name for field in Request.DESCRIPTOR.oneofs_by_name["kind"].fields}


@pytest.mark.parametrize(("title", "column", "need"), documented())
def test_each_cell_of_the_page_is_enforced(title, column, need):
    model = GpModel() if column == "gp" else replace(MODEL, coupling=column)
    study = Approved(model, PLAN)
    (kinds,) = [output.requests for output in OUTPUTS if output.title == title]
    requests = [Request(**{kind: SOUND.get(kind, {})}) for kind in kinds] or [
        Request(tally={}, sits_out="site1")
    ]
    for allowed in ([], *([name] for name in PERMISSIONS), PERMISSIONS, set(PERMISSIONS) - {need}):
        policy = Policy(**dict.fromkeys(allowed, True), approved=study)
        assert {serves(policy, request) for request in requests} == {need in ("always", *allowed)}


@pytest.mark.parametrize("coupling", ["pooled", "shared"])
def test_a_site_that_serves_any_study_still_needs_plain_sums(coupling):
    assert "plain_sums = true" in ask(opened(Policy()), **setup(coupling=coupling)).failure.cause
    assert ask(opened(Policy(plain_sums=True)), **setup(coupling=coupling, splits=[0])).HasField("summands")


@pytest.mark.parametrize(
    ("study", "need"),
    [
        (Approved(SHARED, PLAN), "plain_sums"),
        (Approved(MODEL, replace(PLAN, preparation=Preparation(combat=True))), "plain_sums"),
        (Approved(MODEL, replace(PLAN, leave_site_out=True)), "leave_out"),
    ],
)
def test_a_study_can_be_refused_before_it_starts(study, need):
    with pytest.raises(InputError, match=f"{need} = true"):
        Policy(approved=study).check_study()
    Policy(approved=study, **{need: True}).check_study()


def test_leaving_a_site_out_needs_four_sites():
    policy = Policy(
        leave_out=True, plain_sums=True, approved=Approved(SHARED, replace(PLAN, leave_site_out=True))
    )
    policy.check_study(4)
    assert serves(policy, Request(tally={}, sits_out="site1"))
    assert not serves(policy, Request(tally={}, sits_out="stranger"))
    with pytest.raises(InputError, match="if 3 remain"):
        policy.check(Request(tally={}, sits_out="site1"), ROSTER[:3])
    with pytest.raises(InputError, match="if 3 remain"):
        policy.check_study(3)


def test_a_kind_of_request_without_a_rule_is_refused(monkeypatch):
    site = opened(Policy(approved=Approved(MODEL, PLAN)))
    assert ask(site, schema={}).HasField("release")
    monkeypatch.delitem(OUTPUT_OF, "schema")
    assert "does not know" in ask(site, schema={}).failure.cause


@pytest.mark.parametrize("least", [{"min_count": 41}, {"min_cohort": 41}])
def test_a_cohort_that_is_too_small_cannot_be_used_by_skipping_the_check(least):
    site = Site(setups([cohort(0, 20, 20)], Policy(**least, approved=Approved(MODEL, PLAN)))[0])
    assert "before it has checked" in ask(site, search=SOUND["search"]).failure.cause
    assert re.search(f"fewer than 41.*lower {min(least)}", ask(site, open={}).failure.cause)
    assert "before it has checked" in ask(site, search=SOUND["search"]).failure.cause


def test_screening_totals_cannot_change_between_attempts(tmp_path):
    policy = Policy(approved=Approved(MODEL, PLAN))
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
        setup(lanes=2**31),
        setup(n_sites=0),
        setup(splits=[-1001]),
        setup(tol=np.nan),
        setup(centres=pack(np.zeros((5001, 3)))),
        setup(centres={"type": "FLOAT64", "shape": [6, 3]}),
        start(lam=np.inf),
        step(lane=256),
        step(iterate={"repeats": 2**31}),
        step(answer=pack(np.array([1, np.nan], np.float32))),
        step(certify={"multiples": [2, np.inf]}),
        {"solver": {"round": {"steps": [{}] * 257}}},
        {"open": {"screening": pack(np.full((1, 3), np.nan))}},
        {"preparation": {"learnt": {"arrays": {"mean": pack(np.array([np.inf]))}}}},
        {"search": {"folds": 101, "cells": 1}},
        {"search": {"folds": 5, "cells": 2**31}},
        {"search": {"folds": 20, "cells": 2500, "nested": True}},
        {"grid": {"resamples": 2**31}},
        {"resample": {"cell_of_resample": [0] * 1001}},
        {"interval": {"cells": [0] * 1001}},
        {"calibration": {"cell": 2**31}},
        {"tally": {"predictions": {"cell_of_fold": [0] * 101}}},
        {"save": {"model_id": "a", "description": "[" * 10**6}},
    ],
)
def test_every_site_refuses_what_is_oversized_malformed_or_not_finite(request_):
    assert ask(opened(Policy(plain_sums=True)), **request_).failure.cause.startswith(
        "It refuses a request with"
    )
