"""What the sites settle once: the scales of features, and the order and categories of covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.grids import plan_for
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.errors import InputError, SiteError
from federated.estimators.inputs import rows_of
from federated.features.coordinator.preparation import prepare, settle
from federated.features.covariates import digest, exposed
from federated.features.preparation import Preparation
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.site.privacy.policy import Policy
from federated.validation.coordinator.selection import draw_folds
from federated.validation.plan import Plan
from tests.cohorts import MODEL, cohort, run, setups
from tests.masking import Tapped, with_identities

RESCALE = Preparation(rescale=True)
PLAN = plan_for(MODEL, {"lam": [0.05], "gamma": None}, folds=2, preparation=RESCALE)
UNITS = 10.0 ** np.arange(-7, 8)


def in_units(cohorts, units=UNITS):
    return [replace(each, features=each.features * units) for each in cohorts]


def test_a_consortium_of_small_sites_scales_without_plain_sums_and_units_do_not_matter():
    cohorts = [cohort(0, 30, 30), cohort(1, 30, 30), cohort(2, 3, 3)]
    policy = Policy(approved=Linear(MODEL, PLAN))
    with Tapped(with_identities(setups(in_units(cohorts), policy))) as engine:
        federation = Federation(engine, masked=True)
        found = train(federation, open_cohorts(federation), MODEL, PLAN)
    other = run(setups(in_units(cohorts, UNITS[::-1])), PLAN)
    assert found["model"]["features"] == ["rescale"] and found["estimate"]["within_site_auc"]["value"] > 0.7
    assert found["model"]["objective"] == pytest.approx(other["model"]["objective"], rel=2e-3)
    requests = [Request.FromString(request) for request, _ in engine.traffic]
    assert sum(request.columns.HasField("squares") for request in requests) == 1
    assert all(r.preparation.HasField("begin") for r in requests if r.HasField("preparation"))


def test_masking_loses_no_small_column_beside_a_large_one():
    units = 10.0 ** np.random.default_rng(0).integers(-12, 12, 700)
    cohorts = in_units([cohort(k, 10, 10, features=700) for k in range(3)], units)
    with Tapped(setups(cohorts)) as engine:
        federation = Federation(engine, masked=True)
        settle(federation, open_cohorts(federation), PLAN)
        scales = prepared(engine, federation, RESCALE)[0].transform.scales
    expected = np.sqrt(np.mean([each.features.var(axis=0, ddof=1) for each in cohorts], axis=0))
    np.testing.assert_allclose(scales, expected, rtol=1e-9)


def test_features_in_one_unit_stay_as_they_are():
    sites = setups([cohort(k, 20, 20) for k in range(2)])
    found, plain = run(sites, PLAN)["model"], run(sites, replace(PLAN, preparation=Preparation()))["model"]
    assert found["features"] == [] and found["objective"] == plain["objective"]


def test_a_site_gives_no_squares_for_a_study_that_does_not_rescale():
    policy = Policy(approved=Linear(MODEL, replace(PLAN, preparation=Preparation())))
    with Tapped(with_identities(setups([cohort(k, 9, 9) for k in range(3)], policy))) as engine:
        federation = Federation(engine, masked=True)
        with pytest.raises(SiteError, match="approved: rescale"):
            settle(federation, open_cohorts(federation), PLAN)


def with_covariates(seed, scanners, order=("age", "scanner")):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(30, 5, len(scanners)), "scanner": scanners})
    own = cohort(seed, len(scanners) // 2, len(scanners) - len(scanners) // 2)
    return replace(own, **vars(rows_of(own.features, table[list(order)]))), table


def prepared(engine, federation, preparation, split=0):
    prepare(federation, preparation, split)
    return [site.preparer for site in engine.sites]


def removed(cohorts, split=0):
    with Tapped(setups(cohorts)) as engine:
        federation = Federation(engine)
        plan = settle(
            federation,
            open_cohorts(federation),
            Plan((1,), (1,), preparation=Preparation(remove_covariates=True)),
        )
        draw_folds(federation, plan)
        return [site.features for site in prepared(engine, federation, plan.preparation, split)], engine


def test_categories_in_any_order_and_spelling_are_a_regression_on_their_indicators():
    cohorts, tables = zip(
        with_covariates(0, ["GE"] * 12 + ["Prisma"] * 9),
        with_covariates(1, ["PRISMA "] * 8 + ["Trio"] * 7 + ["ge"] * 6, order=("scanner", "age")),
        with_covariates(2, ["Philips"] * 10),
        strict=True,
    )
    table, rows = pd.concat(tables, keys=range(3)), np.vstack([each.features for each in cohorts])
    site = np.eye(3)[table.index.get_level_values(0)]
    design = np.column_stack([table.age, pd.get_dummies(table.scanner.str.strip().str.lower()), site])
    expected = rows - design @ np.linalg.lstsq(design, rows, rcond=None)[0]
    found = np.vstack([own - own.mean(axis=0) for own in removed(cohorts)[0]])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_rare_category_leaves_no_trace_in_any_message():
    def traffic(rare, shift):
        first, _ = with_covariates(0, [rare] + ["GE"] * 10 + ["Trio"] * 10)
        first.covariates[0, 0] = np.nan  # so that only the scanner could bring this subject into a sum
        first.features[0] += shift
        _, engine = removed([first, with_covariates(1, ["Prisma"] * 10 + ["GE"] * 10)[0]])
        wire = b"".join(message for request, replies in engine.traffic for message in (request, *replies))
        assert b"Trio" not in wire and b"trio" not in wire
        asked = [(Request.FromString(request), replies[0]) for request, replies in engine.traffic]
        sums = [reply for request, reply in asked if request.WhichOneof("kind") in ("columns", "preparation")]
        return np.concatenate(
            [unpack(a).ravel() for reply in sums for a in Reply.FromString(reply).summands.arrays]
        )

    for rare in ("Secret", "Prisma"):  # rare everywhere, or only here
        np.testing.assert_allclose(traffic(rare, 100), traffic(None, 0), atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_a_fold_never_differs_from_the_whole_by_one_or_two_of_a_category(seed):
    rng = np.random.default_rng(seed)
    digests, tested = rng.choice([digest(c) for c in "abcde"], 50), rng.random(50) < 0.2
    whole = ~exposed(digests, np.ones(50, bool), np.zeros(50, bool), 5)
    fold = ~exposed(digests, ~tested, tested, 5) & ~tested
    assert fold.any()
    for category in set(digests):
        assert ((whole ^ fold) & (digests == category)).sum() not in (1, 2)
        assert (fold & (digests == category)).sum() not in (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("scanners", "names", "message"),
    [
        (["GE"] * 10, ("age", "iq"), "differ in their covariates: age, scanner at site 'site0'; age, iq"),
        ([1, 2] * 5, None, "'scanner' is written in numbers"),
    ],
)
def test_covariates_that_cannot_be_matched_are_refused(scanners, names, message):
    other = with_covariates(1, scanners)[0]
    with pytest.raises((InputError, SiteError), match=message):
        removed(
            [
                with_covariates(0, ["GE", "Trio"] * 6)[0],
                replace(other, covariate_names=names or other.covariate_names),
            ]
        )


def test_free_text_is_refused_and_stays_at_the_site():
    with pytest.raises(SiteError, match="No value of the covariate 'scanner' is shared") as caught:
        removed([with_covariates(0, [f"secret{i}" for i in range(12)])[0]])
    assert "secret" not in str(caught.value)
