"""Two hospitals with the same scans, from the study that stops to the one that goes on."""

import csv
import re

import numpy as np

from tests.consortium.deployment import HUB, edit


def test_the_administrators_can_follow_the_notice(enrolled, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    north, south = (sorted((enrolled / name / "matrices").iterdir()) for name in ("north", "south"))
    for copy, original in zip(north[:7], south, strict=False):
        np.save(copy, np.load(original).round(4))

    def fit(status):
        with enrolled.agents():
            return enrolled.run(HUB, "fit study.toml --out out", status)

    enrolled.approve()
    stopped = fit(2)
    assert "more than one site" in stopped
    notices = {path.parts[-4]: path.read_text() for path in enrolled.root.rglob("overlap.txt")}
    assert sorted(notices) == ["north", "south"] and "'south' also has 7 of" in notices["north"]

    assert "Follow the notice" in enrolled.run("north", "site status site.toml")

    setting = 'name_shared_scans = ["north"]'
    assert setting in notices["south"]
    edit(enrolled / "south/site.toml", "name_shared_scans = []", setting)
    enrolled.approve("south")
    fit(2)
    (listing,) = enrolled.root.rglob("shared-scans.csv")
    named = [row["id"] for row in csv.DictReader(listing.read_text("utf-8-sig").splitlines())]
    assert named == [path.stem for path in north[:7]]

    rows = (table := enrolled / "north/subjects.csv").read_text().splitlines()
    table.write_text("\n".join(row for row in rows if row.split(",")[0] not in named))
    enrolled.approve("north", flags="--despite-changes")
    fit(0)
    report = enrolled.run(HUB, "consortium status consortium")
    assert "Finished at" in report
    enrolled.run(HUB, "consortium revoke consortium west")
    assert re.search("Finished at.*", report)[0] in enrolled.run(HUB, "consortium status consortium")
    assert (enrolled / HUB / "out/results.json").exists()
