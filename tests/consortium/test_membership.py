"""Keys, certificates and rosters, through the commands."""

import json
import re
import ssl
import stat

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from federated.consortium import certificates
from federated.consortium.authority import Authority
from tests.consortium.deployment import DIGEST, HUB, NAMES, edit

ROSTER = f"../{HUB}/consortium/roster-{{}}.json"


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def join(deployment, name):
    """A further site, up to its request."""
    (deployment / name).mkdir()
    text = (deployment / "north/site.toml").read_text()
    (deployment / name / "site.toml").write_text(text.replace('"north"', f'"{name}"'))
    deployment.run(name, "site request site.toml")
    return f"../{name}/state/{name}-1.csr"


def test_private_keys_stay_where_they_were_made(enrolled):
    files = {path: text for path, text in contents(enrolled.root).items() if b"PRIVATE KEY" in text}
    expected = [f"{name}/state/private-1.key" for name in NAMES]
    expected += [f"{HUB}/consortium/{name}.key" for name in ("authority", "coordinator")]
    assert set(files) == {enrolled / name for name in expected}
    assert len(set(files.values())) == len(expected)
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in files} == {0o700}


def test_a_site_cannot_pose_as_the_coordinator_nor_the_reverse(enrolled):
    authority = Authority(enrolled / HUB / "consortium")
    roster, load = authority.roster(), x509.load_pem_x509_certificate
    site, coordinator = load(roster.sites["north"]), load(authority.certificate())
    (host,) = coordinator.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    as_server = PolicyBuilder().store(Store([load(roster.authority)])).build_server_verifier(host)
    assert as_server.verify(coordinator, [])
    with pytest.raises(VerificationError):
        as_server.verify(site, [])
    purposes = [
        list(c.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) for c in (site, coordinator)
    ]
    assert purposes == [[x509.OID_CLIENT_AUTH], [x509.OID_SERVER_AUTH]]
    ssl.create_default_context(cadata=roster.authority.decode())


def test_membership_changes_without_touching_any_file(enrolled):
    before, study = contents(enrolled.root), enrolled.study_hash()
    enrolled.run(HUB, "consortium renew consortium north")
    enrolled.run(HUB, "consortium renew consortium --host Example.org --replace")
    enrolled.run(HUB, "consortium renew consortium --host ::1")
    assert "is for example.org, ::1, until" in enrolled.run(HUB, "consortium renew consortium")
    enrolled.accept("north", "south")
    assert enrolled.study_hash() == study

    enrolled.run(HUB, f"consortium add consortium {join(enrolled, 'east')}")
    assert "east added" in enrolled.accept("north", "east")[0]
    enrolled.run(HUB, "consortium revoke consortium west")
    assert "west removed" in enrolled.accept("north")[0]
    assert "has no site 'west'" in enrolled.run("west", f"site accept site.toml {ROSTER.format(5)}", 2)
    assert "was revoked" in enrolled.run(HUB, "consortium add consortium ../west/state/west-1.csr", 2)

    enrolled.run("south", "site request site.toml --new-key")
    assert "--replace" in enrolled.run(HUB, "consortium add consortium ../south/state/south-2.csr", 2)
    enrolled.run(HUB, "consortium add consortium ../south/state/south-2.csr --replace")
    assert "south with a new key" in enrolled.accept("south")[0]
    assert enrolled.study_hash() != study

    assert "not an empty folder" in enrolled.run(HUB, "consortium init consortium --host a", 2)
    enrolled.run("north", "site request site.toml")
    after = contents(enrolled.root)
    assert before.items() <= after.items()
    assert not (enrolled / "north/state/private-2.key").exists()


def test_the_fingerprint_of_a_request_is_the_one_on_the_roster(enrolled):
    (own,) = re.findall(DIGEST, enrolled.run("south", "site request site.toml"))
    assert re.search(f"south +{own}", enrolled.run("north", f"site accept site.toml {ROSTER.format(2)}"))


def test_a_roster_is_accepted_only_with_its_fingerprint(enrolled):
    old = re.findall(DIGEST, enrolled.run(HUB, "consortium show consortium"))[-1]
    enrolled.run(HUB, f"consortium add consortium {join(enrolled, 'invented')}")
    line, accepted = f"site accept site.toml {ROSTER.format(3)}", enrolled / "north/state/roster-3.json"
    shown = enrolled.run("north", line)
    new = re.findall(DIGEST, shown)[-1]
    assert "invented added" in shown and "Not accepted yet" in shown
    for wrong in (old, new[:-5], "x"):
        assert "not this roster's fingerprint" in enrolled.run("north", f"{line} --fingerprint {wrong}", 2)
    assert not accepted.exists()
    enrolled.run("north", f"{line} --fingerprint {new.upper().replace('-', '')}")
    assert accepted.exists()
    assert "Ask the coordinator for the newest" in enrolled.run(
        "north", f"site accept site.toml {ROSTER.format(2)}", 2
    )


def test_two_sites_are_too_few_for_either_side(enrolled):
    assert "fewer than 3" in enrolled.run(HUB, "consortium revoke consortium west")
    assert "at least 3 sites" in enrolled.run("north", f"site accept site.toml {ROSTER.format(3)}", 2)
    assert "at least 3 sites" in enrolled.run(HUB, "fit study.toml", 2)


def test_a_roster_with_another_key_or_authority_is_refused(enrolled):
    (enrolled / HUB / "north.csr").write_bytes(certificates.signing_request("north", certificates.new_key()))
    enrolled.run(HUB, "consortium add consortium north.csr --replace")
    assert "someone else holds the key" in enrolled.run(
        "north", f"site accept site.toml {ROSTER.format(3)}", 2
    )
    enrolled.run(HUB, "consortium init other --host a")
    enrolled.run(HUB, f"consortium add other {' '.join(f'../{name}/state/{name}-1.csr' for name in NAMES)}")
    assert "another authority" in enrolled.run(
        "north", f"site accept site.toml ../{HUB}/other/roster-2.json", 2
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r | {"format": 2}, "newer release"),
        (lambda r: r | {"sites": r["sites"] | {"east": r["sites"]["west"]}}, "'east' was not issued to it"),
        (lambda r: r | {"authority": r["authority"] + r["sites"]["west"]}, "more than one certificate"),
        (lambda r: r | {"authority": "text"}, "damaged"),
        (lambda r: r | {"sites": ["north"]}, "is not a roster"),
        (lambda r: [r], "is not a roster"),
        (lambda r: r | {"padding": "x" * 2**20}, "over 1 MB"),
    ],
)
def test_a_faulty_roster_is_explained(enrolled, change, message):
    roster = json.loads((enrolled / HUB / "consortium/roster-2.json").read_text())
    (enrolled / "north/r.json").write_text(json.dumps(change(roster)))
    assert message in enrolled.run("north", "site accept site.toml r.json", 2)


def test_a_faulty_request_adds_nobody(enrolled):
    def foreign(name, curve):
        subject = x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, name)])
        draft = x509.CertificateSigningRequestBuilder().subject_name(subject)
        signed = draft.sign(ec.generate_private_key(curve), hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    good = join(enrolled, "east")
    for content, message in [
        (certificates.new_key(), "It is a private key"),
        (b"\xff\x00", "not a signing request"),
        ((enrolled / HUB / good).read_bytes()[:200], "damaged"),
        (foreign("far", ec.SECP384R1()), "not a P-256 key"),
        (foreign("n\u043erth\x1b", ec.SECP256R1()), "cannot be a name"),
        (foreign("North", ec.SECP256R1()), "there is a site 'north' already"),
        (foreign("east", ec.SECP256R1()), "there is a site 'east' already"),
    ]:
        (enrolled / HUB / "bad.csr").write_bytes(content)
        assert message in enrolled.run(HUB, f"consortium add consortium {good} bad.csr --replace", 2)
    assert sorted(Authority(enrolled / HUB / "consortium").roster().sites) == list(NAMES)


def test_mistakes_on_the_command_line_are_explained(enrolled):
    assert "with no port" in enrolled.run(HUB, "consortium init new --host example.org:7443", 2)
    assert not (enrolled / HUB / "new").exists()
    assert "Did you mean 'north'" in enrolled.run(HUB, "consortium revoke consortium nort", 2)
    assert "not a consortium's folder" in enrolled.run(HUB, "consortium show .", 2)
    edit(enrolled / "north/site.toml", f":{enrolled.port}", "")
    assert "not a host and a port" in enrolled.run("north", "site run site.toml", 2)
