"""The commands of the coordinator's guide and of the site's, in order; and those of joining by files."""

import csv
import json
import re
import shutil

import numpy as np
import pytest

from federated.analyses.linear.site.weights import SiteModel
from federated.coordinator.cohorts import open_cohorts
from federated.settings.consortium import ConsortiumSettings, MembershipSettings
from federated.settings.files import read_settings
from federated.settings.site import SitePrivacySettings, SiteSettings
from tests.consortium.deployment import (
    DIGEST,
    FINGERPRINT,
    HUB,
    MULTITASK,
    NAMES,
    PATIENCE,
    READY,
    ROOT,
    Deployment,
    edit,
)

COORDINATORS, SITES, REFERENCE = (
    (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    for page in ("guides/consortium", "guides/join", "reference/consortium")
)


def steps(page):
    """Each command, with the comment that says who types it."""
    blocks = re.findall(r"```sh\n# (.*?)\n(.*?)```", page, re.DOTALL)
    return [(how, line.removeprefix("federated ")) for how, block in blocks for line in block.splitlines()]


def split_after(steps, start):
    place = 1 + next(i for i, (_, line) in enumerate(steps) if line.startswith(start))
    return steps[:place], steps[place:]


class Reader:
    """Types what a page says, and does what its prose asks in between."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.blanks = {
            "coordinator.example.org": deployment.host,
            "--case 1 --control 0": "--case case --control control",
        }
        self.running, self.printed = [], dict.fromkeys((HUB, *deployment.names), "")

    def follow(self, steps):
        for how, line in steps:
            sites = NAMES if "remains" in how else self.deployment.names
            for party in sites if "each site" in how else [HUB]:
                self._type(
                    party, line if party == HUB else line.replace("north", party), "left running" in how
                )

    def _type(self, party, line, stays):
        deployment, address = self.deployment, f"{self.deployment.host}:{self.deployment.port}"
        line = re.sub("|".join(self.blanks), lambda blank: self.blanks[blank[0]], line)
        line += f" --address {address}" * (" invite " in line) + f" --on {address}" * (" listen " in line)
        if stays:
            if party == "west":
                edit(deployment / "west/site.toml", "[consortium]", '[consortium]\nengine = "ray"')
            self.running.append(deployment.start(party, line))
            return
        self.printed[party] += (text := deployment.run(party, line))
        self._pass_on(party, text)
        if line.startswith("init --consortium"):
            study = deployment / HUB / "study.toml"
            study.write_text(
                study.read_text().replace("[::]:7443", address).partition("[model]")[0] + MULTITASK
            )
        if line.startswith("fit"):
            self.blanks["ID"] = json.loads((deployment / HUB / "results/results.json").read_text())["model"][
                "id"
            ]

    def _pass_on(self, party, text):
        for name, site in re.findall(
            r"\b[Ss]end (\S+\.(?:csr|json|toml|invitation))(?: to the administrator of (\w+))?", text
        ):
            for other in [site] if site else self.deployment.names if party == HUB else [HUB]:
                shutil.copy(self.deployment / party / name, self.deployment / other)
        for blank, pattern in [
            ("FINGERPRINT", f"Roster fingerprint: ({DIGEST})"),
            ("FINGERPRINT", f"Fingerprint of study: ({FINGERPRINT})"),
            ("HASH", f"Study hash: ({DIGEST})"),
            ("HASH", f"({DIGEST})  approved"),
        ]:
            if found := re.search(pattern, text):
                self.blanks[blank] = found[1]


def test_the_guides_lead_from_nothing_to_predictions(tmp_path, monkeypatch):
    monkeypatch.setattr("federated.consortium.desk.PATIENCE_SECONDS", PATIENCE)
    to_listen, rest = split_after(steps(COORDINATORS), "consortium listen")
    to_results, leaving = split_after(rest, "fit")
    to_agent, rest = split_after(steps(SITES), "site run")
    afterwards, dropping = split_after(rest, "predict")
    assert len(to_agent) == 4
    for sites in (4, 20):
        assert (
            f"| {sites} | {len(to_listen + to_results) + sites * len(to_agent)} | {sites} | 1 |"
            in COORDINATORS
        )
    with Deployment(tmp_path, ("east", *NAMES)) as deployment:
        reader = Reader(deployment.lay_out())
        (deployment / HUB / "study.toml").unlink()
        for name in deployment.names:
            (deployment / name / "site.toml").unlink()
            (deployment / name / "nodes.csv").unlink()
            (deployment / name / "matrices").rename(deployment / name / "scans")
        reader.follow([*to_listen, *to_agent, *to_results, *afterwards, *leaving, *dropping])
        for process in reader.running:
            process.terminate()
        assert [process.wait() for process in reader.running] == [0] * 5
    assert not list((deployment / HUB).rglob("*.npz"))
    for name in NAMES:
        assert f"Site '{name}' is now on the roster" in deployment.log(HUB)
        printed = reader.printed[name]
        assert (
            "has finished" in printed
            and "Withdrawn" in printed
            and f"weights-{reader.blanks['ID']}.npz" in printed
        )
        assert re.search(r"The solver's sums +masked sum", printed) and "unmasked" not in printed
        model = SiteModel.load(next((deployment / name).glob("*-state/study-1/weights-*.npz")))
        with (deployment / name / "predictions.csv").open(newline="", encoding="utf-8") as file:
            decisions = {row["id"]: float(row["decision"]) for row in csv.DictReader(file)}
        edges = {
            path.stem: np.load(path)[np.tril_indices(12, -1)]
            for path in (deployment / name).glob("scans/*.npy")
        }
        assert model.weights.any()
        expected = {subject: row @ model.weights + model.intercept for subject, row in edges.items()}
        assert decisions == pytest.approx(expected, abs=1e-5)


def test_sites_that_joined_by_files_go_on_over_the_connection(tmp_path):
    deployment = Deployment(tmp_path).lay_out()
    deployment.run(HUB, f"consortium init consortium --host {deployment.host}")
    Reader(deployment).follow(steps(REFERENCE))
    shutil.rmtree(
        deployment / HUB / "consortium/studies"
    )  # what follows leaves the folders as 0.3.0 wrote them
    for path in tmp_path.glob("*/state/study-1/approval.json"):
        record = {
            key: value
            for key, value in json.loads(path.read_text()).items()
            if key not in ("name", "follows")
        }
        path.write_text(json.dumps(record | {"format": 1}))
    with deployment.listening():
        with deployment.serving() as federation:
            assert open_cohorts(federation).counts.subjects == 120
        deployment.run(HUB, "consortium propose study.toml")
        assert "approved already" in deployment.run("north", "site approve site.toml")


def test_every_setting_is_documented_and_the_ready_file_shows_the_defaults():
    names = {
        name
        for table in (ConsortiumSettings, MembershipSettings, SitePrivacySettings)
        for name in table.model_fields
    }
    assert names <= set(re.findall(r"^\| `(\w+)`", REFERENCE, re.MULTILINE))
    privacy = read_settings(READY / "site.toml", SiteSettings).privacy
    assert privacy == SitePrivacySettings() and privacy.model_fields_set == set(
        SitePrivacySettings.model_fields
    )
