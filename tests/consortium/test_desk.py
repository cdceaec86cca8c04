"""What travels to and from the desk: its limits, and a coordinator's answers as mere data."""

import io
import json
import threading
from contextlib import ExitStack

import numpy as np
import pytest

from federated.atlas import Atlas, load_atlas
from federated.atlas.archive import archived
from federated.atlas.atlas import Grayordinates, Volume
from federated.consortium import desk
from federated.consortium.authority import Authority
from federated.consortium.digests import atlas_digest
from federated.consortium.listening import listen, port_for_study
from federated.consortium.member import Member
from federated.engines.grpc import Unreachable
from federated.engines.grpc import desk as wire
from federated.engines.grpc.connection import dial
from federated.engines.grpc.frames import read_greeting
from federated.errors import InputError
from federated.protocol.desk_pb2 import Answer, OffersQuestion
from tests.consortium.deployment import HUB, edit

SHOW = "site approve site.toml"
DRAFT = "site join north.invitation subjects.csv --case case --control control"
VOLUME = Volume(np.arange(3, dtype=np.int32).repeat(8).reshape(2, 3, 4), np.diag([2.0, 2, 2, 1]))
CENTRES = np.array([[1 / 3, 0, 0], [0, 5, 0]])


def altering(monkeypatch, kind, change):
    honest = desk.ANSWERS[kind]
    monkeypatch.setitem(desk.ANSWERS, kind, lambda *asked: change(honest(*asked)))


def with_study(**fields):
    def change(offers):
        for name, value in fields.items():
            setattr(offers.studies[0], name, value(getattr(offers.studies[0], name)))
        return offers

    return change


@pytest.mark.parametrize(
    "atlas",
    [
        Atlas(CENTRES),
        Atlas(CENTRES, ("a", "é"), ("x", "y"), (1, 2), VOLUME),
        Atlas(
            None, ("a", "b"), None, (1, 2), grayordinates=Grayordinates({"L/..": np.int32([0, 1, 2])}, None)
        ),
        Atlas(CENTRES, None, None, (1, 2), grayordinates=Grayordinates({"L": np.int32([1])}, VOLUME)),
    ],
)
def test_an_atlas_arrives_as_it_left(tmp_path, atlas):
    (tmp_path / "a.atlas").write_bytes(archived(atlas))
    found = load_atlas(tmp_path / "a.atlas")
    assert atlas_digest(found) == atlas_digest(atlas) and found.networks == atlas.networks
    np.testing.assert_array_equal(found.centres, atlas.centres)


@pytest.mark.parametrize(
    "change",
    [
        {"centres": np.array([print, print], object)},
        {"centres": CENTRES * np.nan},
        {"centres": CENTRES[:, :2]},
        {"affine": np.zeros((4, 4))},
        {"volume": VOLUME.values[0]},
        {
            "about": json.dumps(
                {"format": 1, "names": ["a"], "networks": None, "labels": [1, 2], "surfaces": None}
            )
        },
    ],
)
def test_a_malformed_atlas_is_refused(tmp_path, change):
    arrays = dict(np.load(io.BytesIO(archived(Atlas(CENTRES, labels=(1, 2), volume=VOLUME)))))
    with (tmp_path / "a.atlas").open("wb") as file:
        np.savez(file, **arrays | change)
    with pytest.raises(InputError, match="damaged or not an atlas"):
        load_atlas(tmp_path / "a.atlas")


def test_a_site_keeps_its_own_atlas_and_is_told_where_the_studys_is(invited):
    site, nodes = invited / "north/site.toml", invited / "north/nodes.csv"
    header, first, second, *rest = nodes.read_text().splitlines()
    nodes.write_text("\n".join([header, second, first, *rest]))
    site.unlink()
    shown = invited.run("north", DRAFT, 2)
    assert 'atlas = "nodes.csv"' in site.read_text() and "has another atlas than the study" in shown
    edit(site, 'atlas = "nodes.csv"', shown[shown.index('atlas = "') : shown.index(" at the top")])
    assert "No problems" in invited.run("north", DRAFT)


def test_each_block_of_a_drafted_file_has_its_atlas(invited):
    blocks = '[blocks.edges]\natlas = "nodes.csv"\n[blocks.volumes]'
    edit(invited / HUB / "study.toml", 'atlas = "nodes.csv"', blocks)
    invited.run(HUB, "consortium propose study.toml")
    (site := invited / "north/site.toml").unlink()
    assert "Set files and kind" in invited.run("north", DRAFT, 2)
    edit(site, '"edges/{id}_*.tsv"\nkind = "?"', '"matrices/{id}.npy"\nkind = "correlation"')
    ids = [path.stem for path in (invited / "north/matrices").iterdir()]
    rows = (f"{subject},{i % 7}.5,{i * i % 11}.25" for i, subject in enumerate(ids))
    (invited / "north/volumes.csv").write_text("\n".join(["id,left,right", *rows]))
    invited.join("north")
    assert list(Member(site).settings.blocks) == ["edges", "volumes"]


def test_nothing_that_the_coordinator_sends_is_obeyed(invited, monkeypatch):
    invited.join()
    before = (invited / "north/site.toml").read_bytes()
    for change, message in [
        (with_study(name=lambda _: "../\x1b[2J"), "cannot be a name"),
        (with_study(text=lambda text: text.replace(b"0.004", b"0.005")), "does not have the hash"),
        (with_study(text=lambda text: b'"\\u001b[2J\\nFingerprint of x" = 1\n' + text), "is not a setting"),
        (with_study(text=lambda text: text + b"[privacy]\nsite_figures = true"), "not the study's to set"),
        (with_study(text=lambda text: text + b"#" * 2**20), "over 1 MB"),
    ]:
        with monkeypatch.context() as patched:
            altering(patched, "offers", change)
            shown = invited.run("north", SHOW, 2)
        assert message in shown and "\x1b" not in shown and "\nFingerprint of x" not in shown
    altering(monkeypatch, "offers", with_study(text=lambda text: text.replace(b"nodes.csv", b"no/such/file")))
    invited.approve_online("north")
    assert (invited / "north/site.toml").read_bytes() == before

    edit(invited / "south/site.toml", 'atlas = "nodes.csv"', "")
    altering(monkeypatch, "atlas", lambda _: archived(Atlas(CENTRES)))
    assert "is not its study's" in invited.run("south", SHOW, 2)
    assert not list((invited / "south/state").glob("*atlas*"))


def test_the_desk_has_limits(invited, monkeypatch):
    invited.join("north", "south")
    north, south = (Member(invited / name / "site.toml") for name in ("north", "south"))
    route, credentials = north.coordinator, north.credentials()
    assert "malformed" in Answer.FromString(wire.ask(route, credentials, b"\xff")).refusal
    assert "same release" in Answer.FromString(wire.ask(route, credentials, b"")).refusal
    with pytest.raises(InputError, match="No study of this site has that atlas"):
        desk.ask(route, credentials, atlas=b"../coordinator.key")
    with pytest.raises(Unreachable, match="protocol"):
        wire.ask(route, credentials, bytes(wire.MAX_QUESTION + 1))
    monkeypatch.setattr(wire, "MAX_ANSWER", 100)
    with pytest.raises(Unreachable, match="protocol"):
        desk.ask(route, credentials, offers=OffersQuestion())
    monkeypatch.undo()
    route, credentials = south.coordinator, south.credentials()  # none of whose calls can still be ending
    with ExitStack() as stack:
        calls = [
            stack.enter_context(dial(route, credentials, "Attend"))[0] for _ in range(wire.CALLS_AT_ONCE)
        ]
        assert all(read_greeting(call)[1].is_idle for call in calls)
        with pytest.raises(Unreachable) as refused:
            desk.ask(route, credentials, patient=False, offers=OffersQuestion())
        assert desk.ask(route, north.credentials(), offers=OffersQuestion()).studies
    assert refused.value.detail == "too many calls"


def test_one_listener_and_one_study_have_a_port_at_a_time(invited, monkeypatch):
    invited.join("north")  # so the first listener is there
    authority, address = Authority(invited / HUB / "consortium"), f"{invited.host}:{invited.port}"
    with port_for_study(authority, address):
        monkeypatch.setattr("federated.consortium.listening._LOOK_SECONDS", 0)
        with pytest.raises(InputError, match="Another listener"):
            listen(authority, address, None, threading.Event())
        with pytest.raises(InputError, match="Another study"), port_for_study(authority, address):
            pass
    invited.join("south")
