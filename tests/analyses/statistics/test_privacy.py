"""What real sites do so that no sum singles a subject out."""

from dataclasses import replace

import numpy as np
import pytest

from federated import InputError, SiteError
from federated.analyses.statistics.analysis import Statistics
from federated.analyses.statistics.columns import widen_gaps
from federated.analyses.statistics.coordinator import StudyDesign, find
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.site.privacy.policy import Policy
from tests.cohorts import cohort, setups

DESIGN = StudyDesign(permutations=20, threshold=3)
CONSENTING = Policy(plain_sums=True, permuted_sums=True, site_figures=True, approved=Statistics(DESIGN))
THREE = [cohort(k, 20, 20) for k in range(3)]


def run(cohorts, policy=CONSENTING, design=DESIGN, then=None):
    with LocalEngine(setups(cohorts, policy)) as engine:
        federation = Federation(engine)
        open_cohorts(federation)
        found = find(federation, design)
        return then(federation) if then else found


@pytest.mark.parametrize("subjects", [5, 9, 10, 43])
def test_two_columns_differ_by_no_subject_or_by_many(subjects):
    rng = np.random.default_rng(subjects)
    values = np.where(rng.random((subjects, 30)) < 0.02, np.nan, 1.0)
    before = np.isnan(values)
    widen_gaps(values, 5, rng)
    gaps = np.isnan(values)
    differences = (gaps[:, :, None] & ~gaps[:, None, :]).sum(axis=0)
    assert (gaps >= before).all() and differences[differences > 0].min() >= 5
    assert (gaps.any(axis=0) == before.any(axis=0)).all()


def test_one_subjects_gap_takes_four_others_with_it():
    first = cohort(0, 20, 20)
    first.features[7, 2] = np.nan
    assert run([first, *THREE[1:]]).subjects[:4].tolist() == [120, 120, 115, 120]


@pytest.mark.parametrize("consent", ["plain_sums", "permuted_sums"])
def test_each_sum_needs_its_consent(consent):
    with pytest.raises(SiteError, match=f"{consent} = true"):
        run(THREE, replace(CONSENTING, **{consent: False}))


def test_a_site_gives_its_own_estimates_only_by_consent_and_for_large_classes():
    found = run([*THREE, cohort(3, 30, 4)])
    assert list(found.site_estimates) == ["site0", "site1", "site2"] and "site3" in found.withheld
    assert found.heterogeneity.sites.max() == 3 and found.counts.sites == 4
    assert not run(THREE, replace(CONSENTING, site_figures=False)).site_estimates


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (np.arange(40) < 2, InputError, "sets fewer than 5 subjects apart"),
        (np.append(9999, np.arange(39)), SiteError, "so far from all others"),
    ],
)
def test_a_covariate_that_singles_subjects_out_is_refused(values, error, message):
    cohorts = [replace(own, covariates=values[:, None] * float(k == 0)) for k, own in enumerate(THREE)]
    with pytest.raises(error, match=message):
        run(cohorts)


def test_held_out_subjects_stay_out():
    assert run([cohort(k, 20, 20, held_out=6) for k in range(3)]).counts.subjects == 102


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request(permutation={"batch": {"count": 21, "sites": 3}}), "approved: permutations"),
        (Request(permutation={"batch": {"first": 1, "count": 2, "sites": 3}}), "out of order"),
        (Request(permutation={"scales": pack(np.ones(3))}), "does not fit"),
        (Request(statistics={"patterns": pack(np.array([15]))}), "does not have"),
        (Request(statistics={"begin": {"networks": [0, 1]}}), "networks that do not fit"),
        (Request(estimates={"columns": range(5)}), "5 for features"),
    ],
)
def test_a_site_refuses_more_than_the_study_asks(request_, message):
    with pytest.raises(SiteError, match=message):
        run(THREE, then=lambda federation: federation.total(request_))
