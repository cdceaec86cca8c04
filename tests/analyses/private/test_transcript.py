"""What the coordinator sees, in one run and across several."""

import json
import os
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest

from benchmarks import private_audit
from federated import InputError, SiteError
from federated.analyses.private import ledger, site
from federated.analyses.private.accounting import WHOLE, Budget
from federated.analyses.private.ledger import Ledger
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.protocol import fixed_point
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.protocol.private_pb2 import PrivateOpenRequest
from federated.simulation.connectomes import lattice
from tests.analyses.private.sites import Recorder, cohort, run, setups

query_of = partial(Query, epsilon=2, delta=1e-5, low=-1, high=1)


def spent(setup):
    return Ledger(setup.ledger, None).spent(1e-5)


def sizes(engine):
    return [[message.ByteSize() for message in (request, *replies)] for request, replies in engine.exchanges]


def test_swapping_or_removing_subjects_changes_neither_the_number_nor_the_sizes_of_messages():
    first, *others = map(cohort, range(4))
    features = first.features.copy()
    features[0] = 3e38
    swapped = replace(first, features=features, labels=np.r_[-first.labels[:1], first.labels[1:]])
    alone = Cohort(first.ids[:1], first.features[:1], first.labels[:1])
    usual, *changed = (sizes(run(setups(cohorts=[each, *others]))[1]) for each in (first, swapped, alone))
    assert len(usual) > 15 and changed == [usual, usual]


def test_masking_gives_the_coordinator_no_sites_largest_number(seeded_noise):
    _, engine = run(setups(cohorts=[cohort(k, edges=528) for k in range(3)]), centres=lattice(33))
    large = [[each.masking.exact for each in replies] for _, replies in engine.exchanges]
    large = [parts for parts in large if [list(form.shape) for form in parts[0].forms.arrays] == [[528]]]
    assert len(large) == 5
    for parts in large:
        total = sum(int.from_bytes(part.number, "little") for part in parts)
        assert fixed_point.from_slots(fixed_point.wrapped(total, len(parts[0].number)), 3) == [0, 0]


def opened(engine, masked=True):
    federation = Federation(engine, masked)
    releases = federation.releases(Request(private_open=PrivateOpenRequest(epsilon=2, delta=1e-5)))
    return federation, {name: release.token for name, release in releases.items()}


@pytest.mark.parametrize(("masked", "terms_of_full_noise"), [(True, 4 / 3), (False, 4)])
def test_the_noise_that_arrives_is_enough_for_how_the_sum_is_sent(masked, terms_of_full_noise):
    """Asked without masks, a site adds all the noise by itself."""
    with Recorder(setups(cohorts=[cohort(k, edges=2000) for k in range(4)])) as engine:
        federation, tokens = opened(engine, masked)
        zeros = pack(np.zeros(2000, np.float32))
        query = query_of(
            statistic=Query.ROWS, share=WHOLE // 4, tokens=tokens, centre=zeros, scale=zeros, radius=1
        )
        (total,) = federation.total(Request(noisy_sum=query))
    sigma = 1.9938  # of the Gaussian mechanism at ε = 2 and δ = 1e-5
    assert total.std() / 2**20 == pytest.approx(2 * sigma * terms_of_full_noise**0.5, rel=0.09)


def test_a_site_holds_the_coordinator_to_the_budget_and_to_one_request_for_each_step(seeded_noise):
    with Recorder(setups()) as engine:
        federation, tokens = opened(engine)

        def ask(step, share, federation=federation, **fields):
            query = query_of(step=step, share=share, **{"tokens": tokens} | fields)
            return federation.total(Request(noisy_sum=query))[0].tolist()

        first = ask(0, 6000)
        for step, share, fields, cause in (
            (1, 4001, {}, "past its privacy budget"),
            (0, 5000, {}, "answered this step already"),
            (2, 10, {}, "out of order"),
            (0, 6000, {"tokens": {"s0": tokens["s0"]}}, "out of order"),
            (1, 10, {"tokens": tokens | {"another": b"run"}}, "out of order"),
            (1, 10, {"epsilon": 8}, "another budget"),
            (1, 10, {"federation": federation.without("s1")}, "all sites but one"),
            (1, 10, {"statistic": Query.ROWS, "centre": pack(np.zeros((40, 1)))}, "do not fit"),
        ):
            with pytest.raises(SiteError, match=cause):
                ask(step, share, **fields)
            federation.begin()
            assert ask(0, 6000) == first
        assert ask(1, 4000) != first


def test_a_second_run_gets_the_same_sums_and_is_not_charged(tmp_path):
    sites = setups(tmp_path)
    assert run(sites)[0] == run(sites)[0]
    assert [spent(each) for each in sites] == pytest.approx([2] * 4, abs=1e-4)


@pytest.mark.parametrize("change", ["data", "ledger"])
def test_if_one_site_cannot_repeat_its_terms_all_draw_anew_and_are_charged(change, tmp_path, seeded_noise):
    """Or the difference of two totals would be that site's change, under its own small share of the noise."""
    sites = setups(tmp_path)
    run(sites)
    if change == "data":
        sites[0] = replace(sites[0], source=replace(sites[0].source, features=sites[0].source.features * 2))
    else:
        next(sites[0].ledger.glob("*.json")).unlink()
    run(sites)
    for each in sites[1:]:
        (entry,) = Ledger(each.ledger, None).entries()
        assert all(a.values != b.values for a, b in zip(*entry.runs.values(), strict=True))
        assert spent(each) == pytest.approx(2.95, abs=0.01)


def test_a_site_refuses_a_study_past_its_limit_before_it_sends_any_sum(tmp_path, seeded_noise):
    sites = setups(tmp_path, epsilon_limit=2.5)
    run(sites)
    with pytest.raises(SiteError, match=r"ε = 2\.\d+, and its limit is 2\.5"):
        run(sites, epsilon=1.9)
    run(sites)
    run(sites, epsilon=1)
    assert 2.2 < spent(sites[0]) < 2.5


class Crash(BaseException):
    pass


def test_after_a_crash_at_any_moment_no_step_has_had_two_answers(tmp_path, seeded_noise, monkeypatch):
    def exchange(sites):
        with Recorder(sites) as engine:
            federation, tokens = opened(engine, masked=False)
            for query in (query_of(share=5000, tokens=tokens), query_of(step=1, share=5000, tokens=tokens)):
                sent.setdefault(query.step, set()).add(
                    federation.total(Request(noisy_sum=query))[0].tobytes()
                )

    def crashing(real):
        def call(*arguments):
            if next(calls) == moment:
                raise Crash
            return real(*arguments)

        return call

    monkeypatch.setattr(os, "fsync", crashing(os.fsync))
    for moment in count():
        calls, sent, sites = count(), {}, setups(tmp_path / str(moment), [cohort(0)])
        try:
            exchange(sites)
            break
        except Crash:
            assert not any(sent.values()) or spent(sites[0]) > 1.99
            exchange(sites)
        assert [len(answers) for answers in sent.values()] == [1, 1] and 1.99 < spent(sites[0]) < 2
    assert moment == 9  # three writes: before the file is replaced, and before each of two folders is synced


def test_a_term_is_on_the_disk_before_it_is_sent(tmp_path, seeded_noise, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    with Recorder(setups(tmp_path, [cohort(0)])) as engine:
        federation, tokens = opened(engine, masked=False)
        monkeypatch.setattr(ledger, "write_file", full)
        with pytest.raises(SiteError):
            federation.total(Request(noisy_sum=query_of(share=1, tokens=tokens)))
    assert engine.exchanges[-1][1][0].WhichOneof("kind") == "failure"


@pytest.mark.parametrize("content", [b"", b'{"format": 1}', json.dumps({"format": 2}).encode()])
def test_a_damaged_ledger_stops_every_private_study_and_names_no_path(content, tmp_path, seeded_noise):
    sites = setups(tmp_path, [cohort(0)])
    run(sites)
    next(sites[0].ledger.glob("*.json")).write_bytes(content)
    for epsilon in (2, 1):
        with pytest.raises(SiteError, match="ledger cannot be read") as refusal:
            run(sites, epsilon)
        assert str(tmp_path) not in str(refusal.value)


def test_a_site_can_serve_nothing_else(seeded_noise):
    sites = setups(private_only=True)
    assert run(sites)[0].scores
    with Recorder(sites) as engine, pytest.raises(SiteError, match="only differentially private"):
        open_cohorts(Federation(engine, masked=True))


def test_a_person_with_any_row_held_out_is_scored_and_does_not_train(seeded_noise):
    rows = np.arange(400)
    marked = replace(cohort(0, subjects=400), groups=rows // 2, held_out=rows % 8 == 0)
    result, _ = run(setups(cohorts=[marked], simulated=True), epsilon=1000)
    assert (result.people, result.held_out.people) == pytest.approx((150, 50), abs=1)
    assert run(setups())[0].held_out is None


def test_a_few_scans_that_look_alike_are_shown_and_many_are_refused():
    def repeated(count):
        once, rows = cohort(0, subjects=60, edges=300), np.r_[np.arange(60), np.arange(count)]
        return Cohort(tuple(map(str, range(len(rows)))), once.features[rows], once.labels[rows]), rows

    assert site.check_repeats(repeated(1)[0]) == ["0 and 60"]
    often, people = repeated(3)
    with pytest.raises(InputError, match="3 scans look like repeats"):
        site.check_repeats(often)
    assert not site.check_repeats(replace(often, groups=people))


def test_the_audit_stays_below_epsilon_and_fails_with_a_tenth_of_the_noise(seeded_noise, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    group = private_audit.PLANTED[1]
    assert private_audit.lower_bound(group, 7, confidence=0.8) < Budget().epsilon
    assert private_audit.lower_bound(group, 7, noise=0.1, confidence=0.8) > Budget().epsilon
