"""A Ray cluster for tests, started by the real command, with each node in a network namespace."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.namespaces import network

ROOT = Path(__file__).resolve().parents[3]


class Cluster:
    def __init__(self, machines, folder):
        self.machines, self.folder = machines, folder
        self.address, self.token = f"{machines['head'].address}:6379", folder / "token"
        self.nodes = {}

    def python(self, machine, *arguments, **options):
        home = self.folder / f"home-{machine}"
        home.mkdir(exist_ok=True)
        environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(ROOT)}
        command = [*self.machines[machine].prefix, sys.executable, *map(str, arguments)]
        return subprocess.Popen(
            command, env=environment, cwd=home, text=True, stdout=subprocess.PIPE, **options
        )

    def start(self, name):
        where = ["--name", name, "--ip", self.machines[name].address, "--token", self.token]
        role = [] if name == "head" else ["--join", self.address]
        command = ["-m", "federated", "cluster", "start", *where, *role]
        self.nodes[name] = node = self.python(name, *command, stderr=subprocess.STDOUT)
        said = ""
        while "is running" not in said and "has joined" not in said:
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


@contextmanager
def running_cluster(folder, *workers):
    with network("head", *workers) as machines:
        cluster = Cluster(machines, folder)
        try:
            for name in machines:  # one at a time, or a busy machine would miss Ray's deadline
                cluster.start(name)
            yield cluster
        finally:
            for name in reversed(list(cluster.nodes)):
                cluster.stop(name)
