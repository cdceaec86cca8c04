"""The commands of docs/guides/consortium.md, in its order, on the ready files."""

import csv
import json
import re
import shutil
import signal

import numpy as np
import pytest

from federated.analyses.linear.site.weights import SiteModel
from federated.settings.consortium import ConsortiumSettings, MembershipSettings
from federated.settings.files import read_settings
from federated.settings.site import SitePrivacySettings, SiteSettings
from tests.consortium.deployment import DIGEST, HUB, NAMES, READY, ROOT, Deployment, edit, wait_for

GUIDE = (ROOT / "docs/guides/consortium.md").read_text(encoding="utf-8")


class Reader:
    """Types what the guide says, and does what its prose asks in between."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.blanks = {"coordinator.example.org": deployment.host}
        self.agents, self.listener, self.printed = [], None, dict.fromkeys((HUB, *NAMES), "")

    def type(self, party, line, how):
        deployment = self.deployment
        line = re.sub("|".join(self.blanks), lambda blank: self.blanks[blank[0]], line).removeprefix(
            "federated "
        )
        if "left running" in how:
            self.agents.append(deployment.start(party, line))
        elif "until Ctrl-C" in how:
            self.listener = deployment.start(party, line)
            wait_for(lambda: "Listening" in deployment.log(HUB))
        else:
            if line.startswith("fit"):
                wait_for(lambda: deployment.log(HUB).count("has joined") >= len(NAMES))
                self.listener.send_signal(signal.SIGINT)
                self.listener.wait()
            self.printed[party] += (text := deployment.run(party, line))
            self._pass_on(party, line, text)

    def _pass_on(self, party, line, text):
        for name in re.findall(r"\b[Ss]end (\S+\.(?:csr|json|toml))", text):
            for other in NAMES if party == HUB else [HUB]:
                shutil.copy(self.deployment / party / name, self.deployment / other)
        if party == HUB:
            for label, blank in [("Roster fingerprint", "FINGERPRINT"), ("Study hash", "HASH")]:
                if found := re.search(f"{label}: ({DIGEST})", text):
                    self.blanks[blank] = found[1]
        if line.startswith("fit"):
            self.blanks["ID"] = json.loads((self.deployment / HUB / "results/results.json").read_text())[
                "model"
            ]["id"]


def test_the_guide_leads_from_nothing_to_predictions(tmp_path):
    with Deployment(tmp_path) as deployment:
        reader = Reader(deployment.lay_out())
        edit(deployment / "west/site.toml", "[consortium]", '[consortium]\nengine = "ray"')
        for how, block in re.findall(r"```sh\n# (.*?)\n(.*?)```", GUIDE, re.DOTALL):
            for party in NAMES if "each site" in how else [HUB]:
                for line in block.splitlines():
                    reader.type(party, line, how)
        for agent in reader.agents:
            agent.terminate()
        assert [agent.wait() for agent in reader.agents] == [0, 0, 0]
    assert not list((deployment / HUB).rglob("*.npz"))
    for name in NAMES:
        assert f"Site '{name}' has checked its connection" in deployment.log(HUB)
        printed = reader.printed[name]
        assert "The site is ready" in printed and f"weights-{reader.blanks['ID']}.npz" in printed
        assert re.search(r"The solver's sums +masked sum", printed) and "plain sum" not in printed
        model = SiteModel.load(next((deployment / name).glob("state/study-1/weights-*.npz")))
        with (deployment / name / "predictions.csv").open(newline="", encoding="utf-8") as file:
            decisions = {row["id"]: float(row["decision"]) for row in csv.DictReader(file)}
        edges = {
            path.stem: np.load(path)[np.tril_indices(12, -1)] for path in (deployment / name).glob("*/*.npy")
        }
        assert model.weights.any()
        expected = {subject: row @ model.weights + model.intercept for subject, row in edges.items()}
        assert decisions == pytest.approx(expected, abs=1e-5)


def test_every_setting_is_documented_and_the_ready_file_shows_the_defaults():
    names = {
        name
        for table in (ConsortiumSettings, MembershipSettings, SitePrivacySettings)
        for name in table.model_fields
    }
    assert names <= set(re.findall(r"^\| `(\w+)`", GUIDE, re.MULTILINE))
    privacy = read_settings(READY / "site.toml", SiteSettings).privacy
    assert privacy == SitePrivacySettings() and privacy.model_fields_set == set(
        SitePrivacySettings.model_fields
    )
