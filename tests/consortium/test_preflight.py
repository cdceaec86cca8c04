"""Each fault that stands between a site and its coordinator is named."""

import json
import socket
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from federated.consortium import agent as admission
from federated.consortium import certificates, coordinator
from federated.consortium import listening as listening_module
from federated.consortium.authority import Authority
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.study.planning import study_atlas
from tests.consortium.deployment import HUB, NAMES, edit

PREFLIGHT = "site preflight site.toml"


def days(start, end):
    return tuple(datetime.now(UTC) + timedelta(days=count) for count in (start, end))


@contextmanager
def listening(deployment):
    study = read_settings(deployment / HUB / "study.toml", StudySettings)
    with coordinator.listener(coordinator.propose(study, study_atlas(study))):
        yield


def fault(deployment):
    with listening(deployment):
        return deployment.run("north", PREFLIGHT, 2)


def test_a_site_is_ready_once_it_has_approved_and_while_its_data_stay(enrolled):
    shown = fault(enrolled)
    assert "ok  Connection" in shown and f"has not approved study {enrolled.study_hash()}" in shown
    enrolled.approve("north")
    enrolled.run(HUB, "consortium renew consortium north")  # its old certificate is good until it expires
    with listening(enrolled):
        assert "The site is ready" in enrolled.run("north", PREFLIGHT)
    min((enrolled / "north/matrices").iterdir()).unlink()
    assert "have changed since" in fault(enrolled)


def test_no_coordinator(enrolled):
    shown = enrolled.run("north", PREFLIGHT, 2)
    assert "ok  Certificate" in shown and "normal between studies" in shown


def test_a_wrong_name(enrolled):
    enrolled.run(HUB, "consortium renew consortium --host coordinator.example.org --replace")
    assert "is not for that name" in fault(enrolled)


@pytest.mark.parametrize(("valid", "message"), [((-9, -1), "expired"), ((1, 9), "not valid")])
def test_the_sites_certificate_is_out_of_date(enrolled, valid, message):
    signer = (enrolled / HUB / "consortium/authority.key").read_bytes()
    roster = json.loads((enrolled / HUB / "consortium/roster-2.json").read_text())
    old, authority = roster["sites"]["north"].encode(), roster["authority"].encode()
    roster["sites"]["north"] = certificates.site_certificate(old, authority, signer, days(*valid)).decode()
    (enrolled / HUB / "consortium/roster-3.json").write_text(json.dumps(roster | {"version": 3}))
    enrolled.accept("north")
    for party, line in [("north", PREFLIGHT), (HUB, "fit study.toml")]:
        shown = enrolled.run(party, line, 2)
        assert message in shown and "renew` for north" in shown
    enrolled.run(HUB, "consortium renew consortium north")
    enrolled.accept("north")
    assert "ok  Connection" in fault(enrolled)


@pytest.mark.parametrize(("valid", "message"), [((-9, -1), "expired"), ((1, 9), "not valid")])
def test_the_coordinators_certificate_is_out_of_date(enrolled, monkeypatch, valid, message):
    own = Authority(enrolled / HUB / "consortium")
    signer = (own.folder / "authority.key").read_bytes()
    (own.folder / "coordinator-2.pem").write_bytes(
        certificates.coordinator_certificate(
            [enrolled.host], own.key(), own.roster().authority, signer, days(*valid)
        )
    )
    assert message in enrolled.run(HUB, "fit study.toml", 2)
    monkeypatch.setattr(listening_module, "out_of_date", lambda _: "")  # as if its clock were wrong
    shown = fault(enrolled)
    assert f"The certificate at {enrolled.host}" in shown and message in shown


def test_a_revoked_certificate(enrolled):
    (enrolled / HUB / "east.csr").write_bytes(certificates.signing_request("east", certificates.new_key()))
    enrolled.run(HUB, "consortium add consortium east.csr")
    enrolled.run(HUB, "consortium revoke consortium north")
    assert "was revoked" in fault(enrolled)


def test_an_unknown_certificate(enrolled):
    enrolled.run(HUB, f"consortium init other --host {enrolled.host}")
    enrolled.run(HUB, f"consortium add other {' '.join(f'../{name}/state/{name}-1.csr' for name in NAMES)}")
    edit(enrolled / HUB / "study.toml", 'folder = "consortium"', 'folder = "other"')
    assert "not from this consortium's authority" in fault(enrolled)


def test_a_different_atlas(enrolled):
    header, first, second, *rest = (enrolled / "north/nodes.csv").read_text().splitlines()
    (enrolled / "north/nodes.csv").write_text("\n".join([header, second, first, *rest]))
    assert "atlas is not the coordinator's" in fault(enrolled)


def test_a_different_version(enrolled, monkeypatch):
    monkeypatch.setattr(coordinator, "__version__", "99.1")
    assert f"has federated {admission.__version__}, and the coordinator has 99.1" in fault(enrolled)


def test_a_roster_that_only_the_site_has_moved_on_from(enrolled):
    enrolled.approve("north")
    with listening(enrolled):
        (enrolled / HUB / "east.csr").write_bytes(
            certificates.signing_request("east", certificates.new_key())
        )
        enrolled.run(HUB, "consortium add consortium east.csr")
        enrolled.accept("north")
        assert "The site is ready" in enrolled.run("north", PREFLIGHT)
        enrolled.run(HUB, "consortium revoke consortium west")
        enrolled.accept("north")
        assert "Both sides need the same roster" in enrolled.run("north", PREFLIGHT, 2)
    assert "east added" in enrolled.approve("north", status=2)[0]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux drops what does not fit a port's queue.")
@pytest.mark.parametrize(("queue", "message"), [(0, "A firewall blocks the port"), (9, "then said nothing")])
def test_a_blocked_port(enrolled, monkeypatch, queue, message):
    monkeypatch.setattr("federated.engines.grpc.connection.HANDSHAKE_SECONDS", 0.3)
    address = enrolled.host, enrolled.port
    with socket.create_server(address, backlog=queue), socket.create_connection(address):
        assert message in enrolled.run("north", PREFLIGHT, 2)
