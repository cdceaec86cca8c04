"""`federated consortium status` and `federated site status`, from the invitations to a killed study."""

import re
import time

import pytest

from federated import InputError
from federated.consortium.desk import ask
from federated.consortium.member import Member
from federated.consortium.status import told_to
from federated.engines.grpc.server import WORKING
from federated.protocol.status_pb2 import CheckIn, Status
from federated.storage import live
from tests.consortium.deployment import HUB, Deployment, wait_for


def at_hub(sites):
    time.sleep(0.05)  # since it is asked over and over
    return sites.run(HUB, "consortium status consortium")


def at(sites, name):
    time.sleep(0.15)  # and a site may call only so often
    return sites.run(name, "site status site.toml")


def test_both_ends_follow_the_joining_and_the_approvals(tmp_path):
    sites = Deployment(tmp_path).lay_out().open_doors()
    shown = at_hub(sites)
    assert "Nothing is listening" in shown and shown.count("is invited, until") == 3
    assert "has not joined" in at(sites, "north")
    with sites.listening():
        sites.join("north", "south")
        assert "Ask west to run `federated site join`" in at_hub(sites)
        assert re.search("west +is invited", at(sites, "north"))
        sites.join("west")
        sites.approve_online("north", "west")
        assert "Approved by north, west. No approval is known from south." in at_hub(sites)
        shown = at(sites, "south")
        assert "The agent is not running." in shown and "with `federated site approve site.toml`" in shown
        with sites.agents():
            wait_for(lambda: at_hub(sites).count("is connected") == 3)
            sites.accept("south")
            sites.approve("south")  # from the file, so that only the agent can tell of it
            wait_for(lambda: "Run study study, with" in at_hub(sites))
            wait_for(lambda: "The agent is running. Connected" in at(sites, "south"))
            assert "There is nothing for you to do" in at(sites, "south")
        wait_for(lambda: at_hub(sites).count("is not connected, and last reported") == 3)
        sites.run("west", f"site withdraw site.toml {sites.study_hash()}")
        assert "No approval is known from west." in at_hub(sites)
        north = Member(sites / "north/site.toml")
        with pytest.raises(InputError, match="at most 2,000 hashes"):
            ask(north.coordinator, north.credentials(), check_in=CheckIn(approved=[bytes(32)] * 2001))
    shown = at(sites, "north")
    assert "Nothing is known of the other sites" in shown and "This site has approved it." in shown


def test_a_waiting_study_says_for_whom_and_why_and_a_killed_one_is_not_shown_as_running(enrolled):
    enrolled.approve("north", "south")
    enrolled.names = ("north", "west")
    fit = enrolled.start(HUB, "fit study.toml")
    with enrolled.agents():
        wait_for(
            lambda: re.search(r"Waiting for west \(\d+ s\): The site has not approved", at_hub(enrolled))
        )
        # North is named with it until north has connected.
        wait_for(lambda: re.search(r"Waiting for south \(\d+ s\): It has not connected", at_hub(enrolled)))
        wait_for(lambda: "Waiting for west: It is connected, and is not serving" in at(enrolled, "north"))
        assert "has not approved study" not in at(enrolled, "north")
        assert "Waiting for west: The site has not approved" in at(enrolled, "west")
        wait_for(lambda: "Waiting for" in enrolled.log(HUB))
        fit.kill()
        fit.wait()
        shown = at_hub(enrolled)
    assert "Its process was killed." in shown and "Nothing is listening" in shown
    assert "Running" not in shown and "Waiting" not in shown and " is connected\n" not in shown
    time_and_zone = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[-+]\d\d:\d\d "
    assert all(re.match(time_and_zone, line) for line in enrolled.log(HUB).splitlines())


def test_a_site_is_told_nothing_of_other_studies_of_who_is_slow_or_of_another_sites_words():
    waiting = {"north": "own words", "south": "secret words", "west": WORKING}
    ours = {"sites": list(waiting), "waiting": waiting, "ending": "secret words", "time": 1, "waited": 9}
    whole = Status(
        studies=[ours | {"results": [{"held_by": ["west"]}]}, {"name": "secret", "sites": ["west"]}]
    )
    (told,) = told_to("north", whole).studies
    assert dict(told.waiting) == {"north": "own words", "south": "It is not connected."}
    assert not (told.ending or told.time or told.waited or told.results[0].held_by)


def test_a_frozen_process_is_not_current_and_an_ended_one_is_not_running(tmp_path, monkeypatch):
    state = ["first"]
    with live.showing(tmp_path, lambda: state[-1]):
        wait_for(lambda: live.shown_in(tmp_path))
        assert (shown := live.shown_in(tmp_path)).is_current
        assert not shown._replace(time=time.time() - 2 * live.SILENT_SECONDS).is_current
        state.append("last")
    assert live.shown_in(tmp_path)._replace(time=0) == ("last", 0, False)
