"""A coordinator and its sites, each with a folder of its own, driven by the commands that people type."""

import csv
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np

from federated.analyses.linear.site.weights import SiteModel
from federated.cli import main
from federated.consortium.agent import run_agent
from federated.consortium.authority import Authority
from federated.consortium.coordinator import consortium_run
from federated.consortium.listening import engine_at, listen
from federated.consortium.member import Member
from federated.study.planning import read_study

ROOT = Path(__file__).resolve().parents[2]
READY = ROOT / "sites" / "consortium"
HUB = "coordinator"
APPROVE = f"site approve site.toml ../{HUB}/study.toml"
NAMES = ("north", "south", "west")
DIGEST = r"(?:[0-9a-f]{4}-){9}[0-9a-f]{4}"
FINGERPRINT = r"(?:[0-9A-Z]{4}-){5}[0-9A-Z]{4}"
# In place of the ready study's private model, whose noise no test could repeat.
MULTITASK = """[model]
penalty = "graphnet"
coupling = "multitask"
loss = "squared_hinge"
class_weight = "balanced"
lam = [0.0625, 0.03125, 0.015625]
gamma = 0.004

[validation]
folds = 5
"""
PATIENCE = 240  # seconds; reached only when a test is about to fail


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


class Deployment:
    """Use as a context manager. `machines` are for a ForkedDeployment."""

    def __init__(self, root, names=NAMES, machines=None):
        self.root, self.names, self.machines = root, names, machines
        self.host = machines[HUB].address if machines else "127.0.0.1"
        self.port = 7443 if machines else free_port()
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def __truediv__(self, party):
        return self.root / party

    def lay_out(self):
        """The ready files, and simulated data of which each site holds only its own."""
        source = self / "simulated"
        sizes = f"--sites={len(self.names)} --subjects={40 * len(self.names)}"
        self.run(".", f"simulate simulated --regions=12 {sizes} --effect=0.08")
        with (source / "subjects.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        for name, code in zip(self.names, sorted({row["site"] for row in rows}), strict=True):
            own = [row | {"site": name} for row in rows if row["site"] == code]
            (self / name / "matrices").mkdir(parents=True)
            for row in own:
                shutil.copy(source / "matrices" / f"{row['id']}.npy", self / name / "matrices")
            with (self / name / "subjects.csv").open("w", newline="") as file:
                csv.writer(file).writerows([own[0], *(row.values() for row in own)])
        self.write_settings(source / "nodes.csv")
        return self

    def write_settings(self, atlas):
        for party in (HUB, *self.names):
            (self / party).mkdir(exist_ok=True)
            shutil.copy(atlas, self / party / "nodes.csv")
        for name in self.names:
            site = Path(shutil.copy(READY / "site.toml", self / name))
            edit(site, '"north"', f'"{name}"')
            edit(site, "coordinator.example.org:7443", f"{self.host}:{self.port}")
        study = Path(shutil.copy(READY / "study.toml", self / HUB))
        study.write_text(study.read_text("utf-8").partition("[model]")[0] + MULTITASK, "utf-8")
        if not self.machines:
            edit(study, "[::]:7443", f"{self.host}:{self.port}")

    def enrol(self):
        """By files, which needs no connection."""
        self.run(HUB, f"consortium init consortium --host {self.host}")
        for name in self.names:
            self.run(name, "site request site.toml")
        requests = " ".join(f"../{name}/state/{name}-1.csr" for name in self.names)
        self.run(HUB, f"consortium add consortium {requests}")
        self.accept(*self.names)
        return self

    def invite(self, *names, flags=""):
        """Each invitation is put in its site's folder."""
        line = f"consortium invite consortium {' '.join(names)} --address {self.host}:{self.port} {flags}"
        self.run(HUB, line)
        for name in names:
            (self / name).mkdir(exist_ok=True)
            (self / HUB / f"{name}.invitation").replace(self / name / f"{name}.invitation")

    def open_doors(self):
        """All that the coordinator does before it listens."""
        self.run(HUB, f"consortium init consortium --host {self.host}")
        self.invite(*self.names)
        self.run(HUB, "consortium propose study.toml")
        return self

    @property
    def listen(self):
        """The command, for `start`."""
        return "consortium listen consortium" + f" --on {self.host}:{self.port}" * (not self.machines)

    @contextmanager
    def listening(self):
        """As that command does, in a thread. Sites dial until it is there."""
        authority, stop = Authority(self / HUB / "consortium"), threading.Event()
        address = f"{self.host}:{self.port}"
        with ThreadPoolExecutor(1) as pool, patch("federated.consortium.desk.PATIENCE_SECONDS", PATIENCE):
            listener = pool.submit(listen, authority, address, lambda: engine_at(authority, address), stop)
            try:
                yield
            finally:
                stop.set()
                listener.result()

    def join(self, *names, flags="", status=0):
        """While the coordinator listens."""
        return [
            self.run(name, f"site join {name}.invitation {flags}", status) for name in names or self.names
        ]

    def fingerprint(self, party=HUB, study="study"):
        shown = self.run(party, "consortium show consortium" if party == HUB else "site approve site.toml")
        return re.search(f"Fingerprint of {study}: ({FINGERPRINT})", shown)[1]

    def approve_online(self, *names, study="study", flags="", status=0):
        """While the coordinator listens."""
        line = f"site approve site.toml --fingerprint {self.fingerprint(study=study)} {flags}"
        return [self.run(name, line, status) for name in names or self.names]

    def accept(self, *names):
        shown = self.run(HUB, "consortium show consortium")
        roster, fingerprint = re.search(r"roster-\d+\.json", shown)[0], re.findall(DIGEST, shown)[-1]
        line = f"site accept site.toml ../{HUB}/consortium/{roster} --fingerprint {fingerprint}"
        return [self.run(name, line) for name in names]

    def study_hash(self):
        return re.findall(DIGEST, self.run(HUB, "consortium propose study.toml"))[-1]

    def approve(self, *names, flags="", status=0):
        line = f"site approve site.toml ../{HUB}/study.toml --hash {self.study_hash()} {flags}"
        return [self.run(name, line, status) for name in names or self.names]

    def run(self, party, line, status=0):
        """In this process, which is quicker. Returns all that was printed."""
        printed = io.StringIO()
        with chdir(self / party), redirect_stdout(printed), redirect_stderr(printed):
            found = main(line.split())
        assert found == status, printed.getvalue()
        return printed.getvalue()

    def start(self, party, line):
        """As a process of its own, whose output `log` gives."""
        with (self / f"{party}.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "federated", *line.split()],
                cwd=self / party,
                stdout=log,
                stderr=log,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
        self._processes.append(process)
        return process

    @contextmanager
    def agents(self):
        """Every site's, in a thread."""
        stop = threading.Event()
        with ExitStack() as cleanup:
            for name in self.names:
                agent = threading.Thread(target=run_agent, args=(Member(self / name / "site.toml"), stop))
                agent.start()
                cleanup.callback(agent.join)
            cleanup.callback(stop.set)
            yield

    @contextmanager
    def serving(self):
        """The coordinator's view of the agents."""
        planned, atlas = read_study(self / HUB / "study.toml")
        with consortium_run(planned.study, atlas) as run, self.agents():
            run.federation.begin()
            yield run.federation

    def log(self, party):
        return (self / f"{party}.log").read_text(encoding="utf-8")

    def model(self, out):
        """The results, and each site's weights and intercept from the site's own folder."""
        results = json.loads((self / HUB / out / "restricted/results.json").read_text(encoding="utf-8"))
        file_name = SiteModel.file_name(results["model"]["id"])
        return results, _weights(next((self / name).glob(f"state/*/{file_name}")) for name in self.names)

    def model_in_process(self, data):
        """The same study with simulated sites, which read `data` and draw the real sites' folds."""
        from federated import run_study
        from federated.results.folder import site_folder
        from federated.results.sharing import BY_POLICY, without_small_counts
        from federated.study import deployment

        text, out = (self / HUB / "study.toml").read_text(encoding="utf-8"), self / "in-process"
        path = self / HUB / "in-process.toml"
        path.write_text(
            re.sub(r"\[consortium\].*?\n\n", lambda _: data, text, flags=re.DOTALL), encoding="utf-8"
        )
        with patch.object(
            deployment, "simulated_secret", lambda _, name: (self / name / "state/secret").read_bytes()
        ):
            results = run_study(path, out, engine="local")
        for site in results["sites"]:  # so that its totals are rounded as the consortium's are
            site["cohort"] = {"withheld": BY_POLICY}
        results = without_small_counts(results)
        file_name = SiteModel.file_name(results["model"]["id"])
        return results, _weights(site_folder(out, name) / file_name for name in self.names)

    def all_simulated_data(self):
        tables = [(self / name / "subjects.csv").read_text().splitlines() for name in self.names]
        (self / "everyone.csv").write_text("\n".join([tables[0][0], *(row for t in tables for row in t[1:])]))
        return (
            '[data]\nsubjects = "../everyone.csv"\nid = "id"\nsite = "site"\nlabel = "diagnosis"\n'
            'case = "case"\ncontrol = "control"\n'
            'files = "../simulated/matrices/{id}.npy"\nkind = "correlation"\n'
        )


def _weights(paths):
    return np.array([np.append(model.weights, model.intercept) for model in map(SiteModel.load, paths)])
