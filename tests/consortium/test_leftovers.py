"""What stays at a site of a study that will not go on."""

import os
import shutil
import time

import pytest

from federated import run_study
from federated.consortium.approvals import Approvals
from federated.consortium.coordinator import listener, propose
from federated.consortium.member import Member
from federated.errors import SiteError
from federated.storage.checkpoints import Checkpoints
from federated.study.planning import read_study
from tests.consortium.deployment import HUB, edit, wait_for
from tests.storage.studies import open_to_others


def checkpoints(deployment, name):
    return list((deployment / name).glob("state/*/checkpoints/*"))


def leave_checkpoints(deployment, name, days=0):
    Checkpoints(deployment / name / "state" / "study-1", "0" * 32).save("search_1", [])
    (folder,) = checkpoints(deployment, name)
    os.utime(folder, (time.time() - days * 86400,) * 2)


def fit(deployment, midway):
    def progress(stage, done, total):
        if "Cross-validating" in stage and done == 1:
            midway()

    with deployment.agents():
        run_study(deployment / HUB / "study.toml", deployment / "out", progress=progress)


def test_withdrawing_a_running_study_leaves_no_checkpoint(enrolled):
    def withdraw():
        assert checkpoints(enrolled, "north")
        said = enrolled.run("north", f"site withdraw site.toml {enrolled.study_hash()}")
        assert "checkpoints are deleted" in said and "list of subjects" in said
        assert not checkpoints(enrolled, "north")

    enrolled.approve()
    with pytest.raises(SiteError, match="withdrawn"):
        fit(enrolled, withdraw)
    left = {path.name for path in (enrolled / "north" / "state" / "study-1").iterdir()}
    assert left == {"approval.json", "study.toml", "withdrawn", "cohort.csv", "overlap.json"}
    assert checkpoints(enrolled, "south")
    assert "Unfinished" in enrolled.run("south", "site approvals site.toml")
    public = {path.name for path in open_to_others(*(enrolled / "south" / "state").iterdir())}
    assert public <= {"south-1.csr", "roster-2.json", "study.toml"}


def test_revoking_a_site_stops_the_study_and_the_site_clears_it(enrolled):
    planned, atlas = read_study(enrolled / HUB / "study.toml")
    enrolled.approve()
    enrolled.run(HUB, "consortium renew consortium south")  # which changes no key
    with pytest.raises(SiteError, match="At site 'west': Its key is not on roster 4"):
        fit(enrolled, lambda: enrolled.run(HUB, "consortium revoke consortium west"))
    assert checkpoints(enrolled, "west")
    add_site(enrolled)
    with listener(propose(planned.study, atlas)), enrolled.agents():
        wait_for(lambda: not checkpoints(enrolled, "west"))
    assert checkpoints(enrolled, "north")
    enrolled.accept("north")
    assert not checkpoints(enrolled, "north")


def add_site(deployment):
    (deployment / "east").mkdir()
    shutil.copy(deployment / "north" / "site.toml", deployment / "east")
    edit(deployment / "east" / "site.toml", '"north"', '"east"')
    deployment.run("east", "site request site.toml")
    deployment.run(HUB, "consortium add consortium ../east/state/east-1.csr")


def test_an_approval_that_is_replaced_loses_its_checkpoints(enrolled):
    enrolled.approve("north")
    leave_checkpoints(enrolled, "north")
    edit(enrolled / "north" / "site.toml", "min_count = 5", "min_count = 6")
    enrolled.approve("north")
    assert not checkpoints(enrolled, "north")


def test_an_agent_clears_what_was_abandoned_or_withdrawn_under_an_earlier_release(enrolled):
    enrolled.approve()
    for name, days in (("north", 31), ("south", 29), ("west", 0)):
        leave_checkpoints(enrolled, name, days)
    (enrolled / "west" / "state" / "study-1" / "withdrawn").touch()
    with enrolled.agents():
        pass
    assert [bool(checkpoints(enrolled, name)) for name in enrolled.names] == [False, True, False]
    member = Member(enrolled / "north" / "site.toml")
    assert not any(approval.is_withdrawn() for approval in Approvals(member.folder))
