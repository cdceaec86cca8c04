"""A Ray cluster for tests, started by our command or by Ray's, with each node in a network namespace."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.namespaces import network

ROOT = Path(__file__).resolve().parents[3]
# `ray`, allowed to join a head. Neither it nor its children look for a route out to learn their address.
RAY_COMMAND = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
own = next(word for word in sys.argv if word.startswith("--node-ip-address=")).partition("=")[2]
services.get_node_ip_address = lambda *_: own
main()
"""


class Cluster:
    def __init__(self, machines, folder):
        self.machines, self.folder = machines, folder
        self.address, self.token = f"{machines['head'].address}:6379", folder / "token"
        self.nodes = {}

    def python(self, machine, *arguments, env=None, **options):
        home = self.folder / f"home-{machine}"
        home.mkdir(exist_ok=True)
        environment = (
            os.environ
            | {"HOME": str(home), "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
            | (env or {})
        )
        command = [*self.machines[machine].prefix, sys.executable, *map(str, arguments)]
        return subprocess.Popen(
            command, env=environment, cwd=home, text=True, stdout=subprocess.PIPE, **options
        )

    def start(self, name):
        where = ["--name", name, "--ip", self.machines[name].address, "--token", self.token]
        role = [] if name == "head" else ["--join", self.address]
        command = ["-m", "federated", "cluster", "start", *where, *role]
        self._launch(name, command, "is running|has joined")

    def _launch(self, name, command, ready, env=None):
        self.nodes[name] = node = self.python(name, *command, env=env, stderr=subprocess.STDOUT)
        said = ""
        while not re.search(ready, said):
            line = node.stdout.readline()
            assert line, said
            said += line

    def stop(self, name):
        node = self.nodes.pop(name)
        node.terminate()
        return node.communicate()[0], node.returncode

    def processes(self, name):
        return psutil.Process(self.nodes[name].pid).children(recursive=True)

    def rays_folders(self):
        raylets = {name: p for name in self.nodes for p in self.processes(name) if p.name() == "raylet"}
        return {name: Path(raylet.environ()["HOME"]) for name, raylet in raylets.items()}

    def rays_files(self):
        return [file for folder in self.rays_folders().values() for file in folder.rglob("*")]

    def actors(self, name):
        found = []
        for process in self.processes(name):
            with suppress(psutil.Error):
                if process.cmdline()[:1] and process.cmdline()[0].startswith("ray::SiteActor"):
                    found.append(process)
        return found


class OwnersCluster(Cluster):
    """As under Slurm or KubeRay: `ray start`, no token, and a head that offers no CPU. But quiet."""

    def __init__(self, machines, folder):
        super().__init__(machines, folder)
        self._temporary = tempfile.TemporaryDirectory(dir="/tmp")  # short, for the sockets' names

    def start(self, name):
        (self.folder / f"home-{name}").mkdir()
        (self.folder / f"home-{name}" / "ray_bootstrap_config.yaml").write_text("{}")
        quiet = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # in the node's own namespace
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "disabled",
            "RAY_TMPDIR": self._temporary.name,
            "PYTHONUNBUFFERED": "1",
        }
        head = ["--head", "--include-dashboard=false", "--num-cpus=0"]
        worker = [f"--address={self.address}", "--num-cpus=1", f"--labels=federated/node={name}"]
        command = [
            *("-c", RAY_COMMAND, "start", "--block", *(head if name == "head" else worker)),
            f"--node-ip-address={self.machines[name].address}",
            *("--num-gpus=0", '--resources={"TPU": 0}', "--object-store-memory=80000000"),
        ]
        self._launch(name, command, "Ray runtime started", quiet)


@contextmanager
def running_cluster(folder, *workers, kind=Cluster):
    with network("head", *workers) as machines:
        cluster = kind(machines, folder)
        try:
            for name in machines:  # one at a time, or a busy machine would miss Ray's deadline
                cluster.start(name)
            yield cluster
        finally:
            for name in reversed(list(cluster.nodes)):
                cluster.stop(name)
