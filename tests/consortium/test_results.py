"""A study's results going back to its sites."""

import json
import logging
import shutil
import stat
import threading

import pytest

from federated import InputError, run_study
from federated.consortium import coordinator, courier, pages, results
from federated.consortium.desk import ask
from federated.consortium.member import Member
from federated.consortium.results import Outbox, digest_of, take_in
from federated.results.own import Returned
from tests.consortium.deployment import HUB, MULTITASK, PATIENCE, edit, wait_for
from tests.report.pages import Page

SMALL = "[model]\nlam = 0.03\ngamma = 0.004\n[validation]\nfolds = 2\n"
MARKUP = "<script>alert(1)</script><img src=x>"


@pytest.fixture
def sites(enrolled, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    monkeypatch.setattr(coordinator, "REDIAL_SECONDS", PATIENCE)
    monkeypatch.setattr(coordinator, "FETCH_SECONDS", PATIENCE)
    edit(enrolled / HUB / "study.toml", MULTITASK, f'{SMALL}[report]\ntitle = "{MARKUP}"\n')
    enrolled.approve()
    return enrolled


def files_at(sites, name):
    return Returned(sites / name / "state/study-1/results")


def fit(sites):
    return run_study(sites / HUB / "study.toml", sites / HUB / "out")


def test_each_site_gets_the_shareable_results_and_its_agent_draws_both_pages(sites, monkeypatch, caplog):
    north = files_at(sites, "north")
    monkeypatch.setattr(
        courier, "draw_apart", lambda files, stop: pages.draw_apart(files, stop) if files == north else []
    )
    caplog.set_level(logging.INFO, "federated")
    with sites.agents():
        whole = fit(sites)
        wait_for(lambda: any(str(north.page) in line for line in caplog.messages))
        wait_for(lambda: not pages.last_change(north))
    shared = (sites / HUB / "out/results.json").read_bytes()
    assert [files_at(sites, name).results.read_bytes() for name in sites.names] == [shared] * 3
    assert whole["model"]["selected"] and json.loads(shared)["model"]["selected"] is None
    assert MARKUP in Page(north.page).text and north.page.read_text("utf-8").count("<script") == 1
    overall = f"{whole['estimate']['within_site_auc']['value']:.2f}"[:3]
    assert any(
        row[0].endswith("at all sites") and row[1].startswith(overall) for row in Page(north.own_page).rows
    )
    assert {stat.S_IMODE(path.stat().st_mode) for path in north.folder.rglob("*")} == {0o600, 0o700}
    for command in ("approvals", "status"):
        shown = sites.run("north", f"site {command} site.toml")
        assert "results/report.html" in shown and "restricted/site.html" in shown
    assert "Every site has the results." in sites.run(HUB, "consortium status consortium")


def test_a_site_that_was_away_gets_them_later_and_no_other_site_does(sites, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(courier, "fetch_results", lambda *_: [])
        patch.setattr(coordinator, "REDIAL_SECONDS", 0)
        patch.setattr(coordinator, "FETCH_SECONDS", 0)
        with sites.agents():
            fit(sites)
    assert "The results have not reached north, south, west." in caplog.text
    monkeypatch.setattr(pages, "draw_apart", lambda files, _: pages.draw(files))
    alone, north = sites.run("north", "site results site.toml"), files_at(sites, "north")
    assert "No results could be fetched" in alone and "have not arrived" in Page(north.own_page).text
    (published,) = Outbox(sites / HUB / "consortium")
    with sites.listening():
        shutil.copytree(sites / "west", sites / "east", ignore=shutil.ignore_patterns("state"))
        edit(sites / "east/site.toml", '"west"', '"east"')
        edit(sites / "east/subjects.csv", ",west", ",east")
        sites.invite("east")
        sites.join("east")
        east = Member(sites / "east/site.toml")
        assert not courier.check_in(east).studies
        with pytest.raises(InputError, match="No study of this site"):
            ask(east.coordinator, east.credentials(), results=bytes.fromhex(published.digest))
        assert "federated site results" in sites.run("north", "site status site.toml")
        assert "results/report.html" in sites.run("north", "site results site.toml")
    assert "have not arrived" not in Page(north.own_page).text
    assert "will reach south, west on connecting" in sites.run(HUB, "consortium status consortium")

    # The coordinator's data cannot cost the site its own page.
    north.results.write_text(json.dumps(json.loads(north.results.read_text()) | {"estimate": MARKUP}))
    (fault,) = pages.draw(north)
    assert "cannot be drawn" in fault and not north.page.exists() and Page(north.own_page).figures


def test_a_failure_to_send_them_does_not_lose_the_study(sites, monkeypatch, caplog):
    monkeypatch.setattr(results, "MAX_BYTES", 100)
    with sites.agents():
        assert fit(sites)["estimate"]
    assert "cannot go back to the sites" in caplog.text and (sites / HUB / "out/results.json").exists()


SOUND = {"study_hash": "abcd", "restricted": False}


@pytest.mark.parametrize(
    "content",
    [
        MARKUP,
        "[]",
        "[" * 100_000,
        json.dumps(SOUND | {"restricted": True}),
        json.dumps(SOUND | {"study_hash": "ffff"}),
        json.dumps(SOUND | {"models": []}),
    ],
    ids=["markup", "list", "nested", "restricted", "another study", "a comparison"],
)
def test_only_the_studys_shareable_results_are_kept(tmp_path, content):
    files = Returned(tmp_path / "results")
    with pytest.raises(InputError, match="not the shareable results"):
        take_in(content.encode(), digest_of(content.encode()), "abcd", files)
    assert not files.folder.exists()
    take_in(sound := json.dumps(SOUND).encode(), digest_of(sound), "abcd", files)
    assert files.results.read_bytes() == sound


def test_drawing_ends_at_its_limit_and_with_the_agent(tmp_path, monkeypatch):
    (stop := threading.Event()).set()
    assert pages.draw_apart(Returned(tmp_path), stop) == []
    monkeypatch.setattr(pages, "MOST_SECONDS", 0)
    assert pages.draw_apart(Returned(tmp_path), threading.Event()) == ["The drawing took over 0 s."]
