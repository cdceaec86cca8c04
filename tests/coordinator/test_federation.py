"""Whatever a site replies, the coordinator gets an answer or a SiteError."""

import numpy as np
import pytest

from federated.errors import SiteError
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Reply, Request
from tests.masking import Adders

ARRAYS = [np.ones(3), np.ones(600, np.float32)]


def edited(change):
    def edit(message):
        reply = Reply.FromString(message)
        change(reply)
        return reply.SerializeToString()

    return edit


def forms(reply):
    return reply.summands.arrays or reply.masking.exact.forms.arrays


def shorten(reply):
    if reply.HasField("summands"):
        reply.summands.arrays[1].data = b"1234"
    elif reply.masking.HasField("words"):
        reply.masking.words = reply.masking.words[:-4]


FAULTS = {
    "empty": lambda message: b"",
    "cut short": lambda message: message[:-1],
    "another kind": lambda message: Reply(release={"withheld": "no"}).SerializeToString(),
    "an array fewer": edited(lambda reply: forms(reply).pop()),
    "a huge shape": edited(lambda reply: forms(reply)[0].shape.append(2**60)),
    "an unknown type": edited(lambda reply: setattr(forms(reply)[0], "type", 99)),
    "too little data": edited(shorten),
    "a long failure": lambda message: Reply(failure={"cause": "x" * 10**6}).SerializeToString(),
}


def tampered(sites, site, fault):
    def tamper(request, replies):
        replies[site] = fault(replies[site])

    sites.tamper = tamper
    return sites


@pytest.mark.parametrize("site", [0, 2])
@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_sum_names_its_site_alone(fault, masked, site):
    sites = Adders(masked=masked)
    sites.federation.begin()
    with pytest.raises(SiteError) as caught:
        tampered(sites, site, FAULTS[fault]).total([ARRAYS] * 3)
    assert list(caught.value.causes) == [f"site{site}"]
    assert len(str(caught.value)) < 3000


@pytest.mark.parametrize("masked", [True, False])
def test_no_changed_byte_raises_anything_else(masked):
    rng, refused = np.random.default_rng(0), 0
    sites = Adders(masked=masked)

    def flip(message):
        changed = bytearray(message)
        if rng.random() < 0.4:
            changed[rng.integers(len(changed) if rng.random() < 0.3 else min(len(changed), 40))] = (
                rng.integers(256)
            )
        return bytes(changed)

    tampered(sites, 1, flip)
    for _ in range(300):
        try:
            sites.total([ARRAYS] * 3)
        except SiteError:
            refused += 1
    assert 20 < refused < 300


@pytest.mark.parametrize(
    ("asked", "release"),
    [
        ("schema", {"withheld": "no"}),
        ("census", {}),
        ("census", {"schema": {}}),
        ("census", {"census": {"counts": pack(np.ones(2, np.int64))}}),
        ("site_scores", {"scores": {}}),
        ("weights", {"weights": pack(np.array([np.nan]))}),
        ("weights", {"weights": {"type": "FLOAT64", "shape": [9]}}),
    ],
)
def test_a_bad_release_names_its_site(asked, release):
    sites = tampered(Adders(), 1, lambda _: Reply(release=release).SerializeToString())
    with pytest.raises(SiteError, match=r"^At site 'site1': Its reply is malformed"):
        sites.federation.releases(Request(**{asked: {}}))
