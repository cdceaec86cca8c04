"""One cluster, with each node in its own network namespace: north has one site, and south has two."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

from federated import compare_study, run_study
from federated.analyses.linear.site.weights import SiteModel
from federated.data.loading import load_cohort
from federated.engines.simulated import simulated_secret
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.simulation import simulate
from federated.simulation.files import write_study
from federated.site.from_file import setup_from_settings
from tests.engines.engines import found_in_memory
from tests.engines.ray.clusters import OwnersCluster, running_cluster

MODEL = """
[model]
penalty = "fused_lasso"
lam = [0.06, 0.02]
gamma = 0.004
tol = 1e-5
[validation]
folds = 3
"""
ID = b"sim000"  # how every subject's id begins

# Pauses in the search and again near the end, and then tells which files it opened.
FIT = """
import json, logging, sys
opened = set()
sys.addaudithook(lambda event, arguments: event == "open" and opened.add(str(arguments[0])))
from federated import run_study

def progress(stage, done, total):
    if done and stage not in stages:
        stages.add(stage)
        print(stage, flush=True)
        sys.stdin.readline()

stages = set()
logging.basicConfig(stream=sys.stderr)
run_study(*sys.argv[1:], progress=progress)
print(json.dumps(sorted(opened)))
"""
# Opens each study in turn. The last may stay open.
OPEN = """
import json, sys
from federated.coordinator.cohorts import open_cohorts
from federated.engines.ray import remote
from federated.engines.ray.cluster import cluster_federation
from federated.errors import InputError, SiteError, SitesRestarted
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.study.planning import study_atlas

release = remote.__version__
for path in sys.argv[1:]:
    remote.__version__ = "0.0.0" if path.endswith("release.toml") else release
    study = read_settings(path, StudySettings)
    try:
        with cluster_federation(study, study_atlas(study)) as federation:
            while True:
                try:
                    print(json.dumps(open_cohorts(federation).counts.subjects), flush=True)
                    sys.stdin.readline()
                except SitesRestarted as restarted:
                    print(json.dumps(restarted.names), flush=True)
    except (InputError, SiteError) as error:
        print(json.dumps(str(error)), flush=True)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), "north", "south") as running:
        yield running


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A simulated study's folder, and in it a file for each site, which will draw the same folds."""
    study = write_study(
        simulate(regions=12, sites=3, subjects=120, effect=0.3), tmp_path_factory.mktemp("data")
    )
    text = study.read_text().split("[model]")[0]
    study.write_text(text + MODEL)
    for name in ("site1", "site2", "site3"):
        study.with_name(f"{name}.toml").write_text(f'name = "{name}"\nfolder = "{name}"\n{text}')
        study.with_name(name).mkdir()
        (study.with_name(name) / "secret").write_bytes(simulated_secret(0, name))
    return study.parent


@pytest.fixture
def study(cluster, data, tmp_path):
    def write(name, sites, address=cluster.address, token=cluster.token, more=""):
        """`sites` has each site's node, and the stem of its file if that is not the site's name."""
        lines = ['atlas = "nodes.csv"', "[cluster]", f'address = "{address}"', f'token = "{token}"']
        for site, place in sites.items():
            node, _, stem = place.partition(" ")
            lines.append(f'sites.{site} = {{ node = "{node}", file = "{data}/{stem or site}.toml" }}')
        (tmp_path / "nodes.csv").write_bytes((data / "nodes.csv").read_bytes())
        (path := tmp_path / f"{name}.toml").write_text("\n".join([*lines, more]))
        return path

    return write


def weights_in(folder):
    return SiteModel.load(max(folder.glob("weights-*.npz"))).weights  # the latest


def test_a_study_survives_a_killed_actor_and_gives_the_in_process_model_with_no_subject_leaving(
    cluster, data, study, tmp_path
):
    expected = run_study(data / "study.toml", tmp_path / "local", engine="local")
    source = setup_from_settings(read_settings(data / "site1.toml", SiteSettings)).source
    row = load_cohort(source.data, source.atlas, "site1", workspace=None).features[0, :4].tobytes()
    sites = {"site1": "north", "site2": "south", "site3": cluster.machines["south"].address}
    path = study("study", sites, more=f"{MODEL}[privacy]\nmasked = true")
    errors = tmp_path / "stderr"
    with (
        errors.open("w") as stderr,
        cluster.python(
            "head", "-c", FIT, path, tmp_path / "out", stdin=subprocess.PIPE, stderr=stderr
        ) as driver,
    ):
        try:
            stages = []
            while (line := driver.stdout.readline()) and not line.startswith("["):
                stages.append(line)
                if len(stages) == 2:
                    assert [len(cluster.actors(node)) for node in ("head", "north", "south")] == [0, 1, 2]
                    (actor,) = cluster.actors("north")
                    assert found_in_memory(actor, {ID, row}) == {ID, row}  # so the search can find them
                    servers = [*cluster.processes("head"), *cluster.processes("north")]
                    # A raylet's memory includes its node's object store.
                    others = [p for p in servers if p.name() in ("raylet", "gcs_server")]
                    assert len(others) == 3
                    for process in (psutil.Process(driver.pid), *others):
                        assert not found_in_memory(process, {ID, row}), process
                    actor.kill()
                print(file=driver.stdin, flush=True)
            assert driver.wait() == 0, errors.read_text()
        finally:
            driver.kill()

    assert "Waiting for site 'site1'" in errors.read_text()
    opened = json.loads(line)
    assert str(path) in opened
    assert not [name for name in opened if name.startswith(str(data))]
    results = json.loads((tmp_path / "out" / "restricted" / "results.json").read_text())
    assert results["model"]["objective"] == pytest.approx(expected["model"]["objective"], rel=2e-5)
    assert results["model"]["lam"] == expected["model"]["lam"]
    for name in sites:
        (local,) = (tmp_path / "local").glob(f"*/{name}*")
        assert np.count_nonzero(weights_in(local))
        np.testing.assert_allclose(weights_in(data / name), weights_in(local), atol=2e-3)
    written = [*cluster.rays_files(), *(tmp_path / "out").rglob("*"), errors]
    assert any(file.name.startswith("worker-") for file in written)
    assert not [file for file in written if file.is_file() and ID in file.read_bytes()]


def test_a_comparison_gives_the_in_process_table_less_what_the_sites_refuse(cluster, data, study, tmp_path):
    models = "multitask-elastic_net,gp"
    expected = compare_study(
        data / "study.toml", tmp_path / "local", models=models.split(","), engine="local"
    )
    path = study("study", {"site1": "north", "site2": "south", "site3": "south"}, more=MODEL)
    options = ["--out", tmp_path / "out", "--models", f"pooled-elastic_net,{models}"]
    with cluster.python("head", "-m", "federated", "compare", path, *options) as driver:
        assert "Each site keeps its own models" in driver.communicate()[0]
    refused, *ran = json.loads((tmp_path / "out/restricted/comparison.json").read_text())["models"]
    assert "plain_sums = true" in refused["reason"]
    for entry, local in zip(ran, expected["models"], strict=True):
        assert entry["results"]["estimate"] == local["results"]["estimate"]


def test_each_fault_in_the_set_up_is_named(cluster, data, study, tmp_path):
    text = (data / "site1.toml").read_text()
    (data / "fewer.csv").write_text("\n".join((data / "nodes.csv").read_text().splitlines()[:-1]))
    (data / "moved.toml").write_text(text.replace("nodes.csv", "fewer.csv").replace("site1", "moved"))
    (data / "faulty.toml").write_text(text.replace('"correlation"', '"sim00007"'))
    (tmp_path / "other").write_text("a" * 64)
    one, head = {"site1": "north"}, cluster.machines["head"].address
    studies = [
        study("address", one, address=f"{head}:6380"),
        study("port", one, address=f"{head}:10000"),
        study("token", one, token=tmp_path / "other"),
        study("node", one | {"site2": "west"}),
        study("release", one),
        study("files", {"absent": "north", "other": "north site1", "moved": "south", "faulty": "south"}),
    ]
    with cluster.python("head", "-c", OPEN, *studies, stdin=subprocess.DEVNULL) as driver:
        try:
            said = [json.loads(driver.stdout.readline()) for _ in studies]
        finally:
            driver.kill()
    address, port, token, node, release, files = said
    assert "does not answer as a Ray cluster's head" in port
    assert f"{head}:6380 cannot be reached" in address
    assert "did not accept this machine's token" in token
    assert re.fullmatch(r"At site 'site2': Its node 'west' is not in .*\n.*head .*north .*south .*", node)
    assert re.match(r"At site 'site1': Its node has federated .*, and this one has 0\.0\.0", release)
    assert re.search(r"site 'absent': Its node has no file .*absent\.toml", files)
    assert re.search(r"site 'other': .* is the file of site 'site1'", files)
    assert re.search(r"site 'moved': .* does not have the study's atlas", files)
    assert re.search(r"site 'faulty': .* has a fault", files)
    assert ID.decode() not in files


def test_a_node_that_leaves_is_waited_for_and_a_killed_driver_leaves_no_actor(cluster, study):
    path = study("study", {"site1": "north"})
    with cluster.python("head", "-c", OPEN, path, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as driver:
        try:
            subjects = int(driver.stdout.readline())
            started, folders = cluster.processes("north"), cluster.rays_folders()
            assert cluster.stop("north") == ("", 0)
            assert not psutil.wait_procs(started, timeout=30)[1]
            assert not folders["north"].exists()

            print(file=driver.stdin, flush=True)
            assert any(
                "Waiting for site 'site1'. Its node 'north' is not in" in line for line in driver.stderr
            )
            cluster.start("north")
            assert json.loads(driver.stdout.readline()) == ["site1"]
            assert int(driver.stdout.readline()) == subjects
            (actor,) = cluster.actors("north")
        finally:
            driver.kill()
    assert not psutil.wait_procs([actor], timeout=60)[1]


def test_a_node_that_ray_has_ended_joins_again(cluster):
    (raylet,) = (process for process in cluster.processes("south") if process.name() == "raylet")
    raylet.terminate()
    assert "has lost the cluster" in cluster.nodes["south"].stdout.readline()
    assert "has joined the cluster" in cluster.nodes["south"].stdout.readline()


def test_a_node_runs_nothing_that_reports_and_talks_only_to_the_cluster(cluster):
    members = {machine.address for machine in cluster.machines.values()} | {"127.0.0.1"}
    for name in cluster.nodes:
        processes = cluster.processes(name)
        commands = " ".join(part for process in processes for part in process.cmdline()[:3])
        assert not re.search(r"dashboard\.py|monitor\.py|ray::IDLE", commands)
        (raylet,) = (process for process in processes if process.name() == "raylet")
        assert {("RAY_USAGE_STATS_ENABLED", "0"), ("RAY_AUTH_MODE", "token")} <= raylet.environ().items()
        assert Path(raylet.environ()["HOME"], "ray_bootstrap_config.yaml").read_text() == "{}"
        listing = subprocess.check_output([*cluster.machines[name].prefix, "ss", "-Htn"], text=True)
        peers = set(re.findall(r"\d+\.\d+\.\d+\.\d+", listing))
        assert cluster.machines["head"].address in peers
        assert peers <= members
    assert cluster.token.stat().st_mode & 0o077 == 0


def test_a_node_cannot_take_anothers_name(cluster):
    cluster.stop("south")
    where = ["--ip", cluster.machines["south"].address, "--join", cluster.address, "--token", cluster.token]
    command = ["-m", "federated", "cluster", "start", "--name", "north", *where]
    with cluster.python("south", *command, stderr=subprocess.STDOUT) as node:
        assert "is named 'north'. Give another --name." in node.communicate()[0]


def test_a_study_runs_on_a_cluster_that_its_owner_started_and_leaves_it_running(data, tmp_path):
    expected = run_study(data / "study.toml", tmp_path / "local", engine="local")
    sites = [f'sites.site{k}.file = "{data}/site{k}.toml"' for k in (1, 2, 3)]
    lines = [f'atlas = "{data}/nodes.csv"', "[cluster]", *sites, 'sites.site3.node = "south"', MODEL]
    (path := tmp_path / "study.toml").write_text("\n".join(lines))
    with running_cluster(tmp_path, "north", "south", kind=OwnersCluster) as cluster:
        options = {"env": {"RAY_ADDRESS": cluster.address}, "stdin": subprocess.PIPE}
        with cluster.python("head", "-c", FIT, path, tmp_path / "out", **options) as driver:
            try:
                assert driver.stdout.readline()
                actors = [cluster.actors(node) for node in ("head", "north", "south")]
                assert list(map(len, actors)) == [0, 1, 2]
                driver.communicate()
            finally:
                driver.kill()
        assert driver.returncode == 0
        assert not psutil.wait_procs([*actors[1], *actors[2]], timeout=60)[1]
        assert all(node.poll() is None for node in cluster.nodes.values())
    results = json.loads((tmp_path / "out" / "restricted" / "results.json").read_text())
    assert results["estimate"] == expected["estimate"]
    assert results["model"]["objective"] == pytest.approx(expected["model"]["objective"], rel=1e-7)
