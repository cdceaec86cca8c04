"""Several studies through one agent, subsets of the roster, and sites that join late or leave for good."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from federated import run_study
from federated.consortium.approvals import Approvals
from federated.consortium.coordinator import consortium_run
from federated.consortium.coordinator import propose as propose_to_sites
from federated.consortium.member import Member
from federated.consortium.results import Outbox
from federated.coordinator.cohorts import open_cohorts
from federated.study.planning import read_study
from tests.consortium.deployment import APPROVE, HUB, NAMES, Deployment, edit

FOUR = ("east", *NAMES)
SHOW, DROP = "site approve site.toml", "site drop site.toml"
AT_HUB, AT_SITE = "consortium status consortium", "site status site.toml"


@pytest.fixture(scope="module")
def _joined(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("joined"), FOUR).lay_out()
    edit(deployment / HUB / "study.toml", "0.0625, 0.03125, 0.015625", "0.03")
    with deployment.open_doors().listening():
        deployment.join()
        deployment.approve_online()
    return deployment


@pytest.fixture
def four(_joined, tmp_path):
    """Four sites that have approved one study, and a coordinator that listens."""
    shutil.copytree(_joined.root, tmp_path, dirs_exist_ok=True)
    with Deployment(tmp_path, FOUR) as deployment:
        deployment.port = _joined.port
        with deployment.listening():
            yield deployment


def propose(deployment, name, old, new):
    edit(shutil.copy(deployment / HUB / "study.toml", deployment / HUB / f"{name}.toml"), old, new)
    deployment.run(HUB, f"consortium propose {name}.toml")


def sites_that_serve(deployment, study="study"):
    planned, atlas = read_study(deployment / HUB / f"{study}.toml")
    with consortium_run(planned.study, atlas) as run:
        federation = run.federation
        federation.begin()
        scans = [path for name in federation.names for path in (deployment / name / "matrices").iterdir()]
        assert open_cohorts(federation).counts.subjects == len(scans)
        return federation.names


def in_force(deployment, name):
    approvals = Approvals(deployment / name / "state")
    return [each.record() for each in approvals if not each.is_withdrawn()]


def test_one_agent_serves_several_studies_a_subset_and_a_new_key(four):
    with four.agents():
        propose(four, "three", "[consortium]", '[consortium]\nsites = ["north", "south", "west"]\n')
        assert "no call is needed" in four.run("north", SHOW)
        assert "This site takes no part" in four.run("east", SHOW)
        assert "east removed" in four.approve_online("north", study="three", status=2)[0]
        four.approve_online(*NAMES, study="three", flags="--despite-changes")
        assert sites_that_serve(four, "three") == NAMES
        assert sites_that_serve(four) == FOUR

        four.invite("east", flags="--replace")
        four.join("east")
        assert "east with a new key" in four.run("north", SHOW)
        four.approve_online(flags="--despite-changes")
        assert sites_that_serve(four) == FOUR
        assert sites_that_serve(four, "three") == NAMES


def test_no_order_of_approvals_hides_that_two_studies_differ_by_a_site(four):
    propose(four, "three", "[consortium]", '[consortium]\nsites = ["north", "south", "west"]\n')
    three = (four / HUB / "three.toml").read_text()
    (four / HUB / "private.toml").write_text(
        three.partition("[model]")[0] + '[model]\nclassifier = "private"\n'
    )
    four.run(HUB, "consortium propose private.toml")
    four.approve_online("north", study="private")
    assert "east removed" in four.approve_online("north", study="three", status=2)[0]
    shutil.rmtree(four / "south/state/study-1")
    both = f"--fingerprint {four.fingerprint(study='three')}"
    assert "east removed" in four.approve_online("south", flags=both, status=2)[0]
    assert not in_force(four, "south")
    assert f"{four.fingerprint(study='three')}, without east" in four.run("east", SHOW)


def test_a_site_that_joins_later_voids_no_approval(four, caplog):
    shutil.copytree(four / "north", four / "late", ignore=shutil.ignore_patterns("state"))
    edit(four / "late/site.toml", '"north"', '"late"')
    four.invite("late")
    assert "No study has been proposed" in four.join("late")[0]
    assert "late added" in four.run("north", SHOW)
    assert "approved already" in four.approve_online("north")[0]
    with four.agents():
        assert sites_that_serve(four) == FOUR
    assert "proposed without late" in caplog.text
    assert "late, north" in four.run(HUB, "consortium propose study.toml")


def test_a_subset_is_in_the_hash_and_is_checked(four):
    study, whole = four / HUB / "study.toml", four.study_hash()
    edit(study, "[consortium]", '[consortium]\nsites = ["west", "south", "north", "east"]\n')
    assert four.study_hash() == whole
    edit(study, ', "east"', "")
    assert four.study_hash() != whole and four.study_hash() in four.run("north", APPROVE)
    assert "and not for east" in four.run("east", APPROVE, 2)
    edit(study, '"north"', '"nort"')
    assert "Did you mean 'north'" in four.run(HUB, "consortium propose study.toml", 2)
    edit(study, '"nort"', '"south"')
    assert "at least 3 sites" in four.run(HUB, "consortium propose study.toml", 2)
    assert "at least 3 sites" in four.run("south", APPROVE, 2)
    four.run(HUB, "consortium retract consortium study")
    assert "No study is ready" in four.run("north", SHOW)


def test_a_renewed_certificate_needs_no_call(four):
    before = Member(four / "north/site.toml").credentials().certificate
    four.run(HUB, "consortium renew consortium north")
    assert "approved already" in four.run("north", SHOW)
    assert Member(four / "north/site.toml").credentials().certificate != before


def test_a_site_leaves_during_a_study_and_the_rest_finish_it(four, monkeypatch):
    def progress(stage, done, total):
        if "Cross-validating" in stage and not drops:
            four.run(HUB, "consortium revoke consortium east")
            drops.extend(pool.submit(four.run, name, f"{DROP} east") for name in NAMES)

    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    drops = []
    with four.agents(), ThreadPoolExecutor(1) as pool:
        run_study(four / HUB / "study.toml", four / HUB / "out", progress=progress)
    assert all("Study 'study' goes on" in each.result() for each in drops)
    four.names = NAMES
    results, weights = four.model("out")
    assert [site["name"] for site in results["sites"]] == list(NAMES) and weights[:, :-1].any()
    np.testing.assert_allclose(weights, four.model_in_process(four.all_simulated_data())[1], atol=1e-3)


def test_only_the_named_site_is_dropped_and_nothing_else_is_agreed_to(four):
    (old,) = in_force(four, "north")
    assert "still on the coordinator's roster" in four.run("north", f"{DROP} east", 2)
    (four / HUB / "new.toml").write_text((four / "north/site.toml").read_text().replace('"north"', '"new"'))
    four.run(HUB, "site request new.toml")
    four.run(HUB, "consortium add consortium state/new-1.csr")
    four.run(HUB, "consortium revoke consortium east")
    assert "Did you mean 'east'" in four.run("north", f"{DROP} eats", 2)
    edit(four / "north/site.toml", "weights = false", "weights = true")
    for _ in range(2):
        four.run("north", f"{DROP} east")
        (new,) = in_force(four, "north")
        assert tuple(new.roster) == NAMES == tuple(Member(four / "north/site.toml").roster().keys())
        assert (new.privacy, new.cohort) == (old.privacy, old.cohort)
    assert "new added" in four.run("north", SHOW)
    four.run("north", f"site withdraw site.toml {old.hash[:40]}")
    assert not in_force(four, "north")
    assert "east removed" in four.approve_online("north", status=2)[0]
    four.approve_online("north", flags="--despite-changes")

    four.run(HUB, "consortium revoke consortium west")
    assert "also dropped or replaced west" in four.run("south", f"{DROP} east", 2)
    assert "at least 3 sites" in four.run("south", f"{DROP} east west", 2)
    assert [tuple(record.roster) for record in in_force(four, "south")] == [FOUR]


def test_a_finished_study_stays_finished_when_a_site_leaves_and_is_not_run_again_unwarned(four):
    planned, atlas = read_study(four / HUB / "study.toml")
    finished, whole = four.study_hash(), propose_to_sites(planned.study, atlas).hash()
    Outbox(four / HUB / "consortium").add(whole, FOUR, b"{}", is_comparison=False)
    (four / "north/state/study-1/weights-1.npz").touch()
    propose(four, "next", "folds = 5", "folds = 4")
    four.approve_online(*NAMES, study="next")
    assert "consortium revoke consortium east`" in four.run(HUB, AT_HUB)
    four.run(HUB, "consortium revoke consortium east")

    at_hub, at_north = four.run(HUB, AT_HUB), four.run("north", AT_SITE)
    for shown in (at_hub, at_north):
        first, second = re.findall(r"^Study .*\n(?:  .*\n)*", shown, re.M)
        assert finished in first and "Finished" in first and "No approval" not in first and "next" in second
        assert "`federated site drop site.toml east`" in shown and "federated site approve" not in shown
    steps = four.run("east", AT_SITE).partition("What to do next")[2]
    assert "off the roster" in steps and "site run" not in steps

    four.run("north", f"{DROP} east")
    assert "ask south, west to run `federated site drop" in four.run(HUB, AT_HUB)
    assert "It finished before east left" in four.run("north", "site preflight site.toml")
    assert "east removed" in four.approve_online("north", status=2)[0]
    four.approve_online("north", flags="--despite-changes")
    assert "Ask south, west to approve study study" in four.run(HUB, AT_HUB)


def test_what_a_drop_does_not_carry_over(four):
    four.run(HUB, "consortium revoke consortium east")
    (four / "north/state/study-1/weights-1.npz").touch()
    assert "has finished" in four.run("north", f"{DROP} east")

    header, first, second, *rest = (four / "south/nodes.csv").read_text().splitlines()
    (four / "south/nodes.csv").write_text("\n".join([header, second, first, *rest]))
    assert "Its atlas" in four.run("south", f"{DROP} east", 2)
    shutil.copy(four / HUB / "nodes.csv", four / "south")
    min((four / "south/matrices").iterdir()).unlink()
    assert "data have changed" in four.run("south", f"{DROP} east", 2)

    path = four / "west/state/study-1/approval.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1}))
    assert "reveals the counts and sums" in four.run("west", f"{DROP} east", 2)
    assert {tuple(record.roster) for name in NAMES for record in in_force(four, name)} == {FOUR}
    four.run("west", f"{DROP} east --despite-changes")
    assert [(record.format, tuple(record.roster)) for record in in_force(four, "west")] == [(1, NAMES)]


def test_a_private_study_goes_on_only_if_the_ledger_has_room(four):
    study = four / HUB / "study.toml"
    study.write_text(study.read_text().partition("[model]")[0] + '[model]\nclassifier = "private"\n')
    four.run(HUB, "consortium propose study.toml --name private")
    assert "charged again in the ledger" in four.run("north", SHOW)
    four.approve_online("north", study="private")
    four.run(HUB, "consortium revoke consortium east")
    edit(four / "north/site.toml", "epsilon_limit = 8", "epsilon_limit = 1")
    shown = four.run("north", f"{DROP} east", 2)
    assert "Study 'study' goes on" in shown and "Study 'private' cannot go on. This study would take" in shown
