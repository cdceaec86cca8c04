"""What the coordinator is never sent, and what a reader cannot subtract."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.coordinator.training import train
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.data.provenance import Provenance, Rule
from federated.engines.local import LocalEngine
from federated.participants.coordinator import describe
from federated.participants.sharing import shareable_participants
from federated.site.privacy.policy import Policy
from federated.site.site import Site
from federated.validation.sharing import shareable_performance
from federated.validation.subgroups import LEVELS, group_of_level, runs
from tests.cohorts import MODEL, OPEN, cohort, setups
from tests.masking import ask, with_identities
from tests.site.requests import PLAN

RULES = (Rule("no file", "there is no scan"), Rule("moved", "motion is high", True))


def described(cohorts, policy):
    with LocalEngine(setups(cohorts, policy)) as engine:
        federation = Federation(engine)
        opened = open_cohorts(federation)
        return describe(federation, opened, opened.outcome)


def with_women(seed, cases, controls, **others):
    """20 cases and 20 controls, of whom so many are women."""
    own = cohort(seed, 20, 20)
    women = np.zeros(40)
    women[np.flatnonzero(own.labels > 0)[:cases]] = women[np.flatnonzero(own.labels < 0)[:controls]] = 1
    return replace(own, covariates=women[:, None], covariate_names=("sex",), **others)


def shared(whole, sites):
    sizes = {f"site{k}": [20, 20] for k in range(sites)}
    return shareable_participants(whole, [20 * sites] * 2, sizes, 5, ())


@pytest.mark.parametrize("seed", range(40))
def test_no_small_count_of_a_category_is_shown_or_follows_by_subtraction(seed):
    women = np.random.default_rng(seed).choice(
        [0, 1, 3, 6, 9, 12, 18], (4, 2), p=[0.1] * 3 + [0.2] * 3 + [0.1]
    )
    (row,) = shared(described([with_women(k, *own) for k, own in enumerate(women)], OPEN), 4)["table"]
    shown = {int(name[-1]): [cell["count"] for cell in cells] for name, cells in row["sites"].items()}
    assert all(counts == women[k].tolist() for k, counts in shown.items())
    told = [(counts, 20) for counts in shown.values()]
    if row["training"]:
        rest = np.array([cell["count"] for cell in row["training"]]) - women[list(shown)].sum(axis=0)
        told.append((rest, 20 * (4 - len(shown))))
    for counts, size in told:
        assert not any(counts) or 5 <= min(counts) <= max(counts) <= size - 5
    assert len(shown) == 4 or not 5 <= women.min() <= women.max() <= 15


def test_a_real_site_keeps_a_small_row_and_its_table_needs_consent():
    cohorts = [with_women(0, 2, 9), with_women(1, 7, 8), with_women(2, 6, 6)]
    (row,) = described(cohorts, Policy(site_figures=True))["table"]
    assert list(row["sites"]) == ["site1", "site2"]
    assert [cell["count"] for cell in row["training"]] == [15, 23]
    assert described(cohorts, Policy())["table"][0]["sites"] == {}


def test_real_sites_words_and_numbers_for_sex_are_not_added_up():
    *worded, numbered = (with_women(k, 7, 8, covariates_in_words=(0,)) for k in range(3))
    numbered = replace(numbered, covariates=numbered.covariates + 1, covariates_in_words=())
    found = described([*worded, numbered], Policy())
    assert found["table"] == [] and "in words at one site" in found["unmatched"]["sex"]


def test_few_values_and_few_exclusions_are_not_summed_by_diagnosis():
    left_out = Provenance(RULES, excluded=(("no file", 1), *[("moved", 1), ("moved", -1)] * 3))
    cohorts = [with_women(k, 9, 9, provenance=left_out) for k in range(3)]
    for own in cohorts:
        own.covariates[np.flatnonzero(own.labels > 0)[1:]] = np.nan
    only_here = replace(left_out, rules=(*RULES, Rule("ill", "ill", True)), excluded=(("ill", 1),) * 9)
    found = described(cohorts, Policy())
    assert found["table"][0]["training"] is None
    assert [(each["rows"], each["by_class"]) for each in found["exclusions"]] == [(21, [12, 9, 0])]
    assert found["exclusions"][0]["rule"] == "there is no scan; or motion is high"
    found = described([*cohorts, with_women(3, 0, 0, provenance=only_here)], Policy())
    assert (found["exclusions"][-1]["rows"], found["exclusions"][-1]["by_class"]) == (12, None)


class Listening(Federation):
    """`totals` holds every sum that the coordinator gets, by kind of request."""

    def total(self, request):
        found = super().total(request)
        vars(self).setdefault("totals", {})[request.WhichOneof("kind")] = found
        if step := request.performance.WhichOneof("step"):
            vars(self).setdefault("performance", []).append((step, found[0]))
        return found


def heard(cohorts):
    with LocalEngine(with_identities(setups(cohorts, Policy()))) as engine:
        federation = Listening(engine, masked=True)
        opened = open_cohorts(federation)
        return describe(federation, opened, opened.outcome), federation.totals


def awkward(seed, rng, rates):
    """With a rare sex, scanner and reason, a score that few have or lack, and one length of scan."""
    own, draw = cohort(seed, 30, 30), lambda rate: rng.random(60) < rate
    scanner = np.eye(3)[np.where(draw(rates[0]), 2, draw(0.5))]
    columns = np.column_stack([draw(rates[1]), rng.integers(80, 120, 60), scanner])
    for rate, places in zip(rates[2:], ([0], [1], [2, 3, 4]), strict=False):
        columns[np.ix_(draw(rate), places)] = np.nan
    rows = [(rule.reason, label) for rule in RULES for label in (1, -1, None)]
    excluded = [row for row, rate in zip(rows, rates[5:], strict=True) for _ in range(draw(rate).sum())]
    return replace(
        own,
        covariates=columns,
        covariate_names=("sex", "iq", "scanner", "scanner", "scanner"),
        provenance=Provenance(RULES, excluded=tuple(excluded), volumes=(150 + seed,) * 60),
        excluded=Counter(reason for reason, _ in excluded),
    )


def test_no_total_that_the_coordinator_gets_or_can_subtract_is_of_a_few():
    shown = Counter()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rates = rng.choice([0, 0.005, 0.02, 0.2], 11)
        cohorts = [awkward(k, rng, rates) for k in range(3)]
        found, totals = heard(cohorts)
        (rows, by_class, sums), (_, excluded, _) = totals["breakdown"], totals["side_counts"][0]
        known, higher = sums[:5, :2, 0], sums[[0, 2, 3, 4], :2, 2]
        others = (known[0] - higher[0], known[2] - higher[1:].sum(axis=0))
        for counts in (excluded, rows, excluded - rows.sum(), by_class, 90 - known, higher, *others):
            assert not ((counts > 0) & (counts < 5)).any()
        assert not sums[-1, :, 1:].any() and not sums[0, :, 1].any()

        values, labels = (np.concatenate([getattr(c, f) for c in cohorts]) for f in ("covariates", "labels"))
        for row, column in zip(found["table"], values.T, strict=False):
            shown[row["name"]] += bool(row["training"])
            for cell, label in zip(row["training"] or (), (1, -1), strict=False):
                if "count" in cell:
                    assert cell["count"] == np.nansum(column[labels == label])
                else:
                    assert cell["mean"] == pytest.approx(np.nanmean(column[labels == label]), abs=0.5)
    assert shown["iq"] == 30 and 5 < shown["sex"] < 25 and 30 < shown["scanner"] < 85


def test_one_case_who_is_a_woman_or_lacks_a_value_or_was_left_out_changes_no_sum():
    def sums(women, lacking, left_out):
        cohorts = [with_women(k, 0, 9) for k in (1, 2)]
        excluded = Provenance(RULES, excluded=(("moved", 1),) * left_out)
        own = with_women(0, women, 9, provenance=excluded, excluded={"moved": left_out})
        own.covariates[np.flatnonzero(own.labels > 0)[20 - lacking :]] = np.nan
        totals = heard([own, *cohorts])[1]
        return {kind: [each.tolist() for each in arrays] for kind, arrays in totals.items()}

    assert sums(0, 0, 0) == sums(1, 1, 1) == sums(4, 3, 2) != sums(5, 0, 0)


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ([[1, 0, 0], [6, 7, 0], [60, 30, 0]], [(90, [60, 30, 0]), (14, [7, 7, 0])]),
        ([[1, 0, 0], [60, 30, 0]], [(90, [60, 30, 0]), (1, None)]),
        ([[12, 0, 0], [0, 0, 2]], [(2, [0, 0, 2]), (12, None)]),
    ],
)
def test_the_flow_tells_small_rules_together(splits, expected):
    exclusions = [{"rule": "rule", "rows": sum(split), "by_class": split} for split in splits]
    flow = shared({"exclusions": exclusions, "table": [], "held_out": [0, 0]}, 1)["exclusions"]
    assert [(each["rows"], each["by_class"]) for each in flow] == expected


def test_a_mean_does_not_give_a_withheld_sites_size_back():
    """Each site has its own length of scan, and the first has from 1 to 4 cases."""
    found = set()
    for few in range(1, 5):
        cohorts = [cohort(0, 40 - few, few), cohort(1, 40, 40), cohort(2, 40, 40)]
        lengths = zip(cohorts, (150, 170, 200), strict=True)
        whole = described(
            [replace(c, provenance=Provenance(volumes=(n,) * len(c.ids))) for c, n in lengths], OPEN
        )
        found.add(
            str(
                shareable_participants(whole, [80 + few, 120 - few], {}, 5, ["cohort"])["table"][0][
                    "training"
                ][0]["mean"]
            )
        )
    assert len(found) <= 2


@pytest.mark.parametrize("seed", range(30))
def test_no_subgroup_or_bin_is_small_and_nor_is_the_rest(seed):
    rng = np.random.default_rng(seed)
    counts = rng.choice([0, 0, 1, 3, 15, 40], (2, LEVELS))
    for groups, sizes in zip(group_of_level(counts, 20), counts, strict=True):
        assert all(sizes[groups == group].sum() >= 20 for group in set(groups) - {-1})
        assert groups.max() < 0 or not 0 < sizes[groups < 0].sum() < 5
    assert np.bincount(runs(bins := rng.poisson(1.5, 100), 20), bins).min() >= 20


@pytest.mark.parametrize(("women", "expected"), [(1, []), (4, []), (5, ["sex = 0", "sex = 1"])])
def test_real_sites_give_no_subgroup_with_a_small_class_and_no_count_of_one(women, expected):
    cohorts = []
    for k, cases in enumerate((women, 0, 0)):
        own, ages = with_women(k, cases, 9), np.resize([15.0, 25.0], 40)
        ages[:2] = (80, np.nan) if k == 0 else 15
        covariates = np.column_stack([own.covariates, ages])
        cohorts.append(replace(own, covariates=covariates, covariate_names=("sex", "age")))

    def study(policy):
        with LocalEngine(with_identities(setups(cohorts, policy))) as engine:
            federation = Listening(engine, masked=True)
            results = train(federation, open_cohorts(federation), MODEL, replace(PLAN, lam=(0.01,)))
        return results["performance"]["cross_validation"], federation.performance

    (found, asked), (exact, _) = study(Policy()), study(OPEN)
    assert [each["name"] for each in found["subgroups"]] == [*expected, "Age under 18", "Age 18 or over"]
    assert all(each["cases"] >= 5 for each in found["subgroups"])
    assert [(step, set(first.ravel()) & {1, 2, 3, 4}) for step, first in asked[:-1]] == [
        ("begin", set()),
        ("levels", set()),
    ]
    assert len(found["calibration"]["curve"]) > 2 and found["calibration"] == exact["calibration"]


def test_a_subgroup_with_a_small_class_is_not_shared():
    rate = {"value": 29 / 37, "low": 0.6, "high": 0.9}
    groups = [
        {"subjects": 83, "cases": n, "score": rate, "sensitivity": rate, "specificity": rate} for n in (37, 4)
    ]
    (shown,) = shareable_performance({"subgroups": groups}, [41, 125], 5, False)["subgroups"]
    assert (shown["subjects"], shown["cases"], shown["sensitivity"]["value"]) == (80, 40, 0.8)


def test_an_earlier_approval_sends_none_of_it():
    policy = Policy(site_figures=True, approved=Linear(MODEL, PLAN), approval_format=1)
    policy.check_study(3)
    site = Site(setups([with_women(0, 9, 9)], policy)[0])
    ask(site, open={})
    for kind in ("rules", "site_table"):
        assert ask(site, **{kind: {}}).release.HasField("withheld")
    for kind in ("headcount", "breakdown", "performance"):
        assert "no part of the study that it approved" in ask(site, **{kind: {}}).failure.cause
    assert "no part of" in ask(site, small_counts={"least": 5}).failure.cause
