"""Joining by invitation, and all that is refused on the way."""

import json
import random
import re
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from federated.consortium import certificates, desk, joining
from federated.consortium.authority import Authority
from federated.consortium.digests import as_fingerprint
from federated.consortium.invitations import Invitation, Invitations
from federated.consortium.member import Member
from federated.coordinator.cohorts import open_cohorts
from federated.engines.grpc import Credentials, Route, Unreachable, probe
from federated.errors import InputError
from federated.protocol.desk_pb2 import OffersQuestion
from tests.consortium.deployment import HUB, NAMES, edit

SHOW = "site approve site.toml"
JOIN = "site join north.invitation"


def authority(deployment):
    return Authority(deployment / HUB / "consortium")


def twin(deployment, name="north"):
    """Someone else, with a copy of a site's invitation."""
    shutil.copytree(deployment / name, deployment / "twin", ignore=shutil.ignore_patterns("state"))
    return "twin"


def holder(deployment, name="north"):
    invitation = Invitation.read(deployment / name / f"{name}.invitation")
    return Route(invitation.coordinator), Credentials(
        invitation.authority, invitation.certificate, invitation.key
    )


def test_a_site_with_only_its_data_joins_approves_and_serves(invited):
    for name in ("site.toml", "nodes.csv"):
        (invited / "north" / name).unlink()
    assert "Give the subject table" in invited.run("north", JOIN, 2)
    shown = invited.run("north", f"{JOIN} subjects.csv matrices --case case --control control")
    assert "Wrote site.toml" in shown and "No problems" in shown
    waiting = invited.run("north", SHOW)
    assert "once these have joined: south, west" in waiting and "Fingerprint" not in waiting
    assert "south, west, who must join first" in invited.run(HUB, "fit study.toml", 2)
    invited.join("south", "west")
    shown = invited.run("north", SHOW)
    assert "If a site leaves" in shown and "on one call" in shown and "Not approved yet" in shown
    assert len({invited.fingerprint(party) for party in (HUB, *NAMES)}) == 1
    assert not list((invited / "north").glob("*/roster-*"))
    invited.approve_online()
    assert "approved already" in invited.run("north", SHOW)
    with invited.serving() as federation:
        assert open_cohorts(federation).counts.subjects == 120
    key = invited / "north/north-state/private-1.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    at_hub = [path.read_bytes() for path in (invited / HUB).rglob("*.*") if path.is_file()]
    assert sum(b"PRIVATE KEY" in content for content in at_hub) == 2  # the coordinator's and the authority's


def test_an_invitation_works_once_and_its_theft_is_noticed(invited, caplog):
    assert stat.S_IMODE((invited / "north/north.invitation").stat().st_mode) == 0o600
    invited.run(twin(invited), JOIN)
    assert "someone else has joined under its name" in invited.run("north", JOIN, 2)
    assert "'north' was tried with a second key" in caplog.text
    assert "has joined already" in invited.run(HUB, "consortium invite consortium north", 2)
    assert "Telephone north" in invited.run(HUB, "consortium status consortium")
    invited.run(HUB, "consortium revoke consortium north")
    assert "second key" not in invited.run(HUB, "consortium status consortium")
    invited.invite("north")
    invited.join("north")
    assert "revoked or replaced" in invited.run("twin", SHOW, 2)
    assert authority(invited).roster().sites == {
        "north": Member(invited / "north/site.toml").credentials().certificate
    }


@pytest.mark.parametrize(
    ("owner", "step"), [(joining, "ask"), (Authority, "_publish"), (Member, "keep_certificate")]
)
def test_joining_is_repeated_after_a_crash_at_either_end(invited, monkeypatch, owner, step):
    def crash(*_, **__):
        raise OSError("killed")

    with monkeypatch.context() as patched:
        patched.setattr(owner, step, crash)
        invited.run("north", JOIN, 2 if owner is Authority else 1)
    invited.join("north", "north")
    assert authority(invited).roster().version == 2
    assert len(list((invited / "north/state").glob("*.key"))) == 1


def test_of_many_who_join_at_once_none_is_lost_and_one_gets_each_name(invited):
    def attempt(name):
        request = certificates.signing_request(name, certificates.new_key())
        try:
            desk.ask(*holder(invited, name), join=request)
        except InputError as error:
            assert "used already" in str(error)
            return None
        return name, certificates.public_key(request)

    with ThreadPoolExecutor(9) as pool:
        joined = list(filter(None, pool.map(attempt, NAMES * 3)))
    assert sorted(joined) == list(authority(invited).roster().keys().items()) and len(joined) == 3


def test_a_fingerprint_of_the_wrong_length_is_taken_for_a_slip(invited):
    invited.join()
    shown = invited.run("north", f"{SHOW} --fingerprint {invited.fingerprint()[:-1]}", 2)
    assert "has 23" in shown and "honest" not in shown


def test_an_expired_invitation_is_refused_at_both_ends(invited, monkeypatch):
    own = authority(invited)
    signer, address = (own.folder / "authority.key").read_bytes(), f"{invited.host}:{invited.port}"
    expired = Invitation.issue("north", address, timedelta(minutes=-1), own.roster().authority, signer)
    Invitations(own.folder).add(expired, None)
    (invited / "north/north.invitation").write_bytes(expired.content())
    assert "The invitation expired on" in invited.run("north", JOIN, 2)
    assert "north: its invitation expired" in invited.run(HUB, "consortium show consortium")
    monkeypatch.setattr(Invitation, "check_dates", lambda _: None)
    assert "expired" in invited.run("north", JOIN, 2)
    with pytest.raises(InputError, match="expired"):  # as if it had, between the handshake and the question
        request = certificates.signing_request("north", certificates.new_key())
        own.join("north", certificates.public_key(expired.key), request)
    assert not own.roster().sites


def test_a_cancelled_or_reissued_invitation_is_refused(invited):
    twin(invited)
    invited.invite("north")
    assert "a newer one was sent" in invited.run("twin", JOIN, 2)
    assert invited.run(HUB, "consortium revoke consortium south") == "The invitation of south is cancelled.\n"
    assert "cancelled" in invited.join("south", status=2)[0]
    assert not authority(invited).roster().sites


def test_any_alteration_of_an_invitation_is_refused(invited):
    path = invited / "north/north.invitation"
    text, other = path.read_text(), json.loads((invited / "south/south.invitation").read_text())
    for change in [
        {"coordinator": "127.0.0.1:1"},
        *({key: other[key]} for key in ("site", "certificate", "key", "signature")),
    ]:
        path.write_text(json.dumps(json.loads(text) | change))
        assert "has been altered" in invited.run("north", JOIN, 2)
    path.write_text(json.dumps(json.loads(text) | {"format": 2}))
    assert "newer release" in invited.run("north", JOIN, 2)
    original, chance = Invitation.parse(text.encode(), ""), random.Random(0)
    for place in chance.sample([i for i, char in enumerate(text) if char.isalnum()], 300):
        altered = (
            text[:place] + chance.choice([char for char in "7gh" if char != text[place]]) + text[place + 1 :]
        )
        with pytest.raises(InputError):
            Invitation.parse(altered.encode(), "")
    for encoding in ("utf-8-sig", "utf-16"):  # as a mail program or an editor may save it
        assert Invitation.parse(text.replace("\n", "\r\n").encode(encoding), "") == original
    assert not (invited / "north/state").exists()


def test_an_invitation_can_do_nothing_but_join_under_its_own_name(invited):
    with pytest.raises(InputError, match="serves only to join"):
        desk.ask(*holder(invited), offers=OffersQuestion())
    with pytest.raises(InputError, match="for a site named 'north'"):
        desk.ask(*holder(invited), join=certificates.signing_request("south", certificates.new_key()))
    route, credentials = holder(invited)
    desk.ask(route, credentials, join=certificates.signing_request("north", credentials.key))
    with pytest.raises(Unreachable, match="not in its roster"):  # even once its own key is on the roster
        probe(route, credentials)
    invited.join("south")
    with pytest.raises(InputError, match="joining needs one"):
        request = certificates.signing_request("south", certificates.new_key())
        desk.ask(route, Member(invited / "south/site.toml").credentials(), join=request)


def test_the_authoritys_key_can_stay_offline(invited):
    key = (invited / HUB / "consortium/authority.key").rename(invited / "vault.key")
    assert "keeps its signing key offline" in invited.run("north", JOIN, 2)
    (request,) = re.findall(r"sign (\S+) with", invited.run(HUB, "consortium show consortium"))
    shutil.copy(key, invited / HUB / "consortium/authority.key")
    invited.run(HUB, f"consortium add consortium {request}")
    (invited / HUB / "consortium/authority.key").unlink()
    invited.join("north")


@pytest.mark.parametrize("trick", ["add", "drop", "swap", "other study"])
def test_a_site_that_is_shown_something_else_has_another_fingerprint(invited, trick):
    invited.join()
    (invited / HUB / "east.csr").write_bytes(certificates.signing_request("east", certificates.new_key()))
    (invited / HUB / "west.csr").write_bytes(certificates.signing_request("west", certificates.new_key()))
    if trick == "drop":
        invited.run(HUB, "consortium add consortium east.csr")
    read_out = invited.fingerprint("south")
    if trick == "other study":
        edit(invited / HUB / "study.toml", "0.004", "0.005")
    lines = {
        "add": "add consortium east.csr",
        "drop": "revoke consortium east",
        "other study": "propose study.toml",
    }
    invited.run(HUB, f"consortium {lines.get(trick, 'add consortium west.csr --replace')}")
    assert "nothing was approved" in invited.run("north", f"{SHOW} --fingerprint {read_out}", 2)
    assert not list((invited / "north/state").glob("[rs][ot]*"))  # no roster, and no study


def test_a_site_checks_its_own_key_before_it_shows_a_fingerprint(invited, monkeypatch):
    invited.join()
    (invited / HUB / "west.csr").write_bytes(certificates.signing_request("west", certificates.new_key()))
    invited.run(HUB, "consortium add consortium west.csr --replace")
    monkeypatch.setattr(desk.Desk, "is_member", lambda *_: True)
    shown = invited.run("west", SHOW, 2)
    assert "someone else holds the key" in shown and "Fingerprint" not in shown


def test_a_fingerprint_may_be_typed_as_it_is_heard():
    assert as_fingerprint("oil2 abcd\u2013EFGH jkmn.pqrsTVWX") == "0112-ABCD-EFGH-JKMN-PQRS-TVWX"


def test_mistakes_in_inviting_and_joining_are_explained(invited, monkeypatch):
    for flags, message in [
        ("North", "a site 'north' already"),
        ("../east", "cannot be a name"),
        ("east --days 400", "up to 90 days"),
        ("east --address other.example.org:7443", "not for other.example.org"),
        ("east --address 127.0.0.1", "not a host and a port"),
    ]:
        assert message in invited.run(HUB, f"consortium invite consortium {flags}", 2)
    assert "is for 'south'" in invited.run("north", "site join ../south/south.invitation", 2)
    assert "is not an invitation" in invited.run("north", "site join site.toml", 2)
    assert "never changed for you" in invited.run("north", f"{JOIN} --proxy 127.0.0.1:1", 2)
    assert "has not joined" in invited.run("north", SHOW, 2)
    invited.join("north")
    invited.run(HUB, f"consortium init other --host {invited.host}")
    invited.run(HUB, "consortium invite other north")
    assert "another authority" in invited.run("north", f"site join ../{HUB}/north.invitation", 2)
