"""The masks, and the agreement on their keys."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from federated.errors import SiteError
from federated.protocol.envelope_pb2 import Reply, Request
from tests.masking import SUM, Adders, ask, keys_of

ZEROS = [[np.zeros(300), np.zeros(9_000), np.zeros(70_000, np.float32)]] * 3


def masked_bytes(sites):
    """What each site sent in place of its arrays, message by message."""
    replies = [Reply.FromString(reply).masking for _, replies in sites.traffic for reply in replies]
    return [
        data for reply in replies for data in (reply.exact.number, reply.exact.words, reply.words) if data
    ]


def offered(sites):
    return {site.name: ask(site, masking={"new_key": {}}).masking.key for site in sites.sites}


def signed(sites, keys):
    return {site.name: ask(site, masking={"keys": {"sites": keys}}).masking.signature for site in sites.sites}


def assert_refused_and_mute(site, request, cause):
    assert cause in ask(site, masking=request).failure.cause
    for masked in (True, False):
        assert "sends no sum" in ask(site, **SUM, masked=masked).failure.cause


def test_masked_zeros_look_uniform_and_so_does_the_sum_of_all_but_one():
    sites = Adders(identities=True)
    sites.total(ZEROS)
    sent = masked_bytes(sites)
    assert len(sent) == 6
    two_of_three = np.frombuffer(sent[3], "<u4") + np.frombuffer(sent[4], "<u4")
    for data in [*sent, two_of_three.tobytes()]:
        for place in np.frombuffer(data, np.uint8).reshape(-1, 8).T:
            assert stats.chisquare(np.bincount(place, minlength=256)).pvalue > 1e-9  # the keys are not seeded


def test_no_mask_is_used_twice_in_repeats_new_attempts_or_after_a_failure():
    sites = Adders(identities=True)
    for _ in range(2):
        sites.federation.begin()
        sites.total(ZEROS)
        sites.total(ZEROS)
    with pytest.raises(SiteError):
        sites.total([[np.array([np.nan])], *ZEROS[1:]])
    sites.total(ZEROS)
    blocks = np.concatenate([np.frombuffer(data, "<u8") for data in masked_bytes(sites)])
    assert len(np.unique(blocks)) == len(blocks) > 600_000


@pytest.mark.parametrize("step", ["exact", "words"])
def test_a_replayed_reply_is_detected(step):
    sites = Adders()
    sites.total(ZEROS)
    earlier = sites.traffic[-2 if step == "exact" else -1][1][0]

    def replay(request, replies):
        if Reply.FromString(replies[0]).masking.HasField(step):
            replies[0] = earlier

    sites.total([[]] * 3)  # so that nothing is guessed
    sites.tamper = replay
    with pytest.raises(SiteError, match="did not cancel"):
        sites.total(ZEROS)


@pytest.mark.parametrize("odd", [1e9, 1e-9])
def test_a_guess_that_does_not_suit_one_site_gives_away_no_sum_of_the_others(odd):
    sites = Adders()
    sites.total([[np.ones(9_000, np.float32)]] * 3)
    sites.traffic.clear()
    (total,) = sites.total([[np.full(9_000, value, np.float32)] for value in (1, 1.5, odd)])
    np.testing.assert_allclose(total, 2.5 + odd, rtol=1e-7)
    (_, replies), _ = sites.traffic
    offered = sum(np.frombuffer(Reply.FromString(reply).masking.exact.words, "<u4") for reply in replies)
    assert stats.chisquare(np.bincount(offered.view(np.uint8), minlength=256)).pvalue > 1e-9


def test_sites_that_were_asked_different_things_cannot_be_added_up(monkeypatch):
    sites = Adders()
    sites.total(ZEROS)
    odd, answer = sites.sites[1], sites.sites[1].answer
    monkeypatch.setattr(odd, "answer", lambda message: answer(message.replace(b"\x08\x02", b"\x08\x03")))
    with pytest.raises(SiteError, match="did not cancel"):
        sites.total(ZEROS)


def test_a_request_that_one_site_refuses_does_not_disturb_the_sums():
    sites = Adders(identities=True)
    sites.total(ZEROS)
    for message in (b"\xff\xff", b"\x22\x02\x08\x7f"):  # not a request; 127 folds
        assert "refuses" in Reply.FromString(sites.sites[0].answer(message)).failure.cause
    assert sites.total([[np.ones(1)]] * 3) == [3]


def test_a_site_with_an_identity_sends_no_plain_sum_even_once_it_has_masks():
    sites = Adders(identities=True)
    sites.total(ZEROS)
    assert "sends no sum" in ask(sites.sites[0], **SUM).failure.cause


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda keys, old: {name: key for name, key in keys.items() if name != "site3"}, "roster"),
        (lambda keys, old: keys | {"stranger": old["site1"]}, "roster"),
        (lambda keys, old: old, "just made"),
        (lambda keys, old: keys | {"site1": keys["site0"]}, "twice"),
    ],
    ids=["missing", "extra", "replayed", "reflected"],
)
def test_keys_must_be_those_of_the_roster_with_the_sites_own_new_one(change, cause):
    sites = Adders(4, identities=True)
    old, keys = offered(sites), offered(sites)
    assert_refused_and_mute(sites.sites[0], {"keys": {"sites": change(keys, old)}}, cause)


@pytest.mark.parametrize("fault", ["swapped key", "old key and signature", "missing", "another's", "garbled"])
def test_every_key_needs_its_owners_signature_from_this_attempt(fault):
    sites = Adders(identities=True)
    old_keys = offered(sites)
    old_signatures, keys = signed(sites, old_keys), offered(sites)
    first, *others = sites.sites
    told = keys | {"site1": old_keys["site1"]} if "key" in fault else keys
    signatures = {
        site.name: ask(site, masking={"keys": {"sites": told if site is first else keys}}).masking.signature
        for site in (first, *others)
    }
    signatures["site1"] = {
        "swapped key": signatures["site1"],
        "old key and signature": old_signatures["site1"],
        "missing": b"",
        "another's": signatures["site2"],
        "garbled": signatures["site1"][:-1],
    }[fault]
    assert_refused_and_mute(first, {"signatures": {"sites": signatures}}, "'site1'")


@pytest.mark.parametrize("other", [{"study": b"another"}, {"key": keys_of("stranger")[0]}])
def test_a_site_with_another_study_or_another_identity_is_named(other):
    def change(sites):
        return [*sites[:2], replace(sites[2], identity=replace(sites[2].identity, **other))]

    with pytest.raises(SiteError) as caught:
        Adders(identities=True, change=change).federation.begin()
    assert "from site 'site2'." in caught.value.causes["site0"]


@pytest.mark.parametrize("identities", [True, False])
def test_a_site_itself_refuses_to_be_one_of_two(identities):
    sites = Adders(2, masked=False, identities=identities)
    assert "not 2" in ask(sites.sites[0], masking={"keys": {"sites": offered(sites)}}).failure.cause


@pytest.mark.parametrize("key", [bytes(32), b"short"])
def test_a_key_that_would_give_a_known_secret_is_refused(key):
    sites = Adders()
    signed(sites, offered(sites) | {"site1": key})
    assert "not a valid" in ask(sites.sites[0], masking={"signatures": {}}).failure.cause


@pytest.mark.parametrize("step", ["keys", "signatures", "exponents"])
def test_a_step_cannot_be_repeated(step):
    sites = Adders(identities=True)
    sites.total(ZEROS)
    (request,) = [sent for sent, _ in sites.traffic if Request.FromString(sent).masking.HasField(step)]
    assert "out of order" in Reply.FromString(sites.sites[0].answer(request)).failure.cause


@pytest.mark.parametrize("exponents", [[-31], [], [0, 0], [2**30]])
def test_a_site_checks_that_its_numbers_fit_the_scale(exponents):
    sites = Adders()
    sites.total([[np.ones(600, np.float32)]] * 3)
    ask(sites.sites[0], **SUM, masked=True)
    assert "overflow" in ask(sites.sites[0], masking={"exponents": {"of_array": exponents}}).failure.cause
