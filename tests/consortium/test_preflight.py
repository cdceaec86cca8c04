"""Each fault that stands between a site and its coordinator is named."""

import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from federated import InputError
from federated.atlas import load_atlas
from federated.consortium import agent as admission
from federated.consortium import certificates, coordinator
from federated.consortium import listening as listening_module
from federated.consortium.authority import Authority
from federated.consortium.digests import atlas_digest
from federated.coordinator.cohorts import differences as differences_of
from federated.engines.grpc import Hello
from federated.mappings import collect
from federated.protocol.cohort_pb2 import Schema
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.study.planning import study_atlas
from tests.consortium.deployment import HUB, NAMES, READY, edit
from tests.outcomes.studies import add_columns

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


def marks(shown):
    """For each subject, the marks of its lines."""
    return collect(
        (found[2], found[1]) for found in re.finditer(r"^(ok|note|wait|FAULT) +(.+?)  ", shown, re.M)
    )


def test_a_site_is_ready_once_it_has_approved_and_while_its_data_stay(enrolled):
    shown = fault(enrolled)
    assert marks(shown)["Connection"] == ["ok"] and f"has not approved study {enrolled.study_hash()}" in shown
    with listening(enrolled):
        assert "not approved here yet" in enrolled.run("north", PREFLIGHT, 1)
    enrolled.approve("north")
    enrolled.run(HUB, "consortium renew consortium north")  # its old certificate is good until it expires
    with listening(enrolled):
        assert "The site is ready" in enrolled.run("north", PREFLIGHT)
    min((enrolled / "north/matrices").iterdir()).unlink()
    assert "have changed since" in fault(enrolled)


def test_a_site_that_has_only_joined_has_no_fault(invited):
    invited.join()
    assert "not approved here yet" in invited.run("north", PREFLIGHT, 1)
    hello = Hello(bytes(32), atlas_digest(load_atlas(invited / HUB / "nodes.csv")), admission.__version__)
    with pytest.raises(InputError, match="has not approved study"):
        admission.admit(invited / "north/site.toml", hello)
    invited.approve_online("north")
    assert "The site is ready" in invited.run("north", PREFLIGHT)


def test_all_else_is_checked_with_no_coordinator(enrolled):
    assert "No study is approved" in enrolled.run("north", PREFLIGHT, 1)
    enrolled.approve("north")
    shown = enrolled.run("north", PREFLIGHT, 1)
    assert "normal between studies" in shown and "It is approved, and the atlas and the data are" in shown
    assert [subject for subject, found in marks(shown).items() if "wait" in found] == ["Connection"]
    edit(
        enrolled / "north/site.toml",
        'kind = "correlation"',
        'kind = "correlation"\nconnectivity = "logarithm"',
    )
    assert "have changed since" in enrolled.run("north", PREFLIGHT, 2)


def test_every_fault_is_listed_at_once(enrolled):
    """With a folder that is really mounted read-only, and a cache on a disk that is really full."""
    site, unshare = enrolled / "north", ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*unshare, f"mount -t tmpfs none {site}"]).returncode:
        pytest.skip("Mounting is not allowed here.")
    (site / ".federated-cache").mkdir(exist_ok=True)
    min((site / "matrices").iterdir()).write_bytes(b"damaged")
    edit(site / "site.toml", "[consortium]", '[consortium]\nproxy = "127.0.0.1:9"\nproxy_login = "missing"')
    script = (
        "mount --bind state state && mount -o remount,bind,ro state && "
        f"mount -t tmpfs -o size=4k none .federated-cache && exec {sys.executable} -m federated {PREFLIGHT}"
    )
    ended = subprocess.run([*unshare, script], cwd=site, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (2, "error: The site is not ready: 3 faults above.\n")
    assert marks(ended.stdout) == {
        **{subject: ["FAULT"] for subject in ("Folder", "Data", "Proxy")},
        **{"Caches": ["note"], "Certificate": ["ok"], "Connection": ["wait"], "Studies": ["wait"]},
    }
    assert "Read-only file system" in ended.stdout and "No space left" in ended.stdout


def test_files_that_another_user_made_are_found(enrolled, monkeypatch):
    enrolled.approve("north")
    monkeypatch.setattr("os.access", lambda path, _: "study-1" not in str(path))  # since root may use any
    assert re.search("FAULT +Folder +This user cannot use .*study-1", enrolled.run("north", PREFLIGHT, 2))


def with_data_settings(deployment, name, lines):
    n = len((table := deployment / name / "subjects.csv").read_text().splitlines()) - 1
    add_columns(table, age=20 + np.arange(n), sex=np.arange(n) % 2)
    edit(deployment / name / "site.toml", "\n[data]", f"\n[data]\n{lines}\n#")


def test_sites_that_differ_hear_of_it_before_the_study(invited):
    with_data_settings(invited, "north", 'covariates = ["age", "sex"]')
    with_data_settings(invited, "south", 'covariates = ["SEX", "Age"]')
    with_data_settings(invited, "west", 'covariates = ["age"]\nconnectivity = "logarithm"')
    invited.join()
    assert "Warning" not in "".join(invited.approve_online("north", "south"))
    assert "match those at south" in invited.run("north", PREFLIGHT)
    differences = "covariates: age, sex at sites 'north', 'south'; age at site 'west'", "their connectivity"
    for line, status in (("site approve site.toml", 0), (PREFLIGHT, 2)):
        shown = invited.run("west", line, status)
        assert all(each in shown for each in differences)
    assert "The site is ready" in invited.run("north", PREFLIGHT)  # since west has sent nothing unapproved
    assert "cannot run as things are" in invited.approve_online("west")[0]
    assert "their covariates" in invited.run("north", PREFLIGHT, 2)
    for party, line in (("west", "site status site.toml"), (HUB, "consortium status consortium")):
        shown, _, steps = invited.run(party, line).partition("What to do next")
        assert differences[0] in shown and "[data]" in steps and "Run study" not in steps

    edit(invited / "west/site.toml", '["age"]\nconnectivity = "logarithm"', '["age", "sex"]')
    assert "The table or [data] has changed" in invited.run("west", "site status site.toml")
    invited.approve_online("west", flags="--despite-changes")
    assert "match those at south, west" in invited.run("north", PREFLIGHT)


def test_covariates_are_named_as_the_sites_wrote_them():
    schemas = {"a": Schema(covariates=["mean_fd"]), "b": Schema(covariates=["Mean FD"]), "c": Schema()}
    (found,) = differences_of(schemas)
    assert "mean_fd at sites 'a', 'b'; none at site 'c'" in found


def test_the_private_model_compares_only_what_it_uses(invited):
    shutil.copy(READY / "study.toml", invited / HUB)
    invited.run(HUB, "consortium propose study.toml")
    with_data_settings(invited, "north", 'covariates = ["age"]\nconnectivity = "logarithm"')
    invited.join()
    invited.approve_online("north", "south")
    assert "match those at south" in invited.run("north", PREFLIGHT)


def test_a_study_can_name_its_covariates(enrolled):
    before = enrolled.study_hash()
    edit(
        enrolled / HUB / "study.toml",
        'folder = "consortium"',
        'folder = "consortium"\ncovariates = ["Years"]',
    )
    assert enrolled.study_hash() == before
    with_data_settings(enrolled, "north", 'covariates = ["age"]')
    with_data_settings(enrolled, "south", 'covariates = ["age"]\ncovariate_names = { age = "years" }')
    assert "covariates are Years, and the site's are age" in enrolled.approve("north", status=2)[0]
    assert "covariates are Years, and the site's are none" in enrolled.approve("west", status=2)[0]
    assert "covariates are Years, and the site's are age" in fault(enrolled)
    enrolled.approve("south")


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
    assert marks(fault(enrolled))["Connection"] == ["ok"]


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
