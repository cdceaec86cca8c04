"""A threshold test tells which totals are small, and nothing more."""

import numpy as np
import pytest
from scipy import stats

from federated.errors import SiteError
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.thresholds import PRIME, RESIDUE, Threshold
from tests.masking import SUM, Adders


def are_below(engine, counts, least):
    for site, own in zip(engine.sites, counts, strict=True):
        site.arrays = Threshold(own, least)
    return engine.federation.are_below(Request(**SUM), least)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("least", [1, 2, 5, 20])
def test_it_agrees_with_the_plain_total(masked, least):
    counts = np.random.default_rng(least).poisson(least / 4, (4, 300))
    engine = Adders(4, masked=masked, identities=masked)
    for _ in range(2):
        assert are_below(engine, counts, least).tolist() == (counts.sum(axis=0) < least).tolist()
        assert engine.total([[own] for own in counts])[0].tolist() == counts.sum(axis=0).tolist()


@pytest.mark.parametrize("total", [0, 1, 4, 5, 300])
def test_the_coordinator_sees_uniform_numbers_and_at_most_a_zero_in_any_place(total):
    engine = Adders(identities=True)
    are_below(engine, np.outer([total, 0, 0], np.ones(2000, int)), 5)
    terms = [np.frombuffer(Reply.FromString(r).masking.residues, RESIDUE)[1:] for r in engine.traffic[-1][1]]
    sums = (np.sum(terms, axis=0, dtype=np.int64) % PRIME).reshape(-1, 5)
    for values in (*terms, sums[sums > 0], np.diff(sums).ravel() % PRIME):
        assert stats.kstest(values / PRIME, "uniform").pvalue > 1e-9
    zeros = (sums == 0).sum(axis=0)
    assert zeros.min() > 280 if total < 5 else not zeros.any()


@pytest.mark.parametrize("change", [lambda r: r[:-1], lambda r: b"", lambda r: bytes(4) + r[4:]])
def test_a_changed_reply_is_noticed(change):
    def tamper(request, replies):
        if request.HasField("search"):
            reply = Reply.FromString(replies[1])
            reply.masking.residues = change(reply.masking.residues)
            replies[1] = reply.SerializeToString()

    engine = Adders()
    engine.tamper = tamper
    with pytest.raises(SiteError):
        are_below(engine, np.ones((3, 4), int), 5)
