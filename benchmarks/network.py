"""What gRPC and masking cost, with each site a process of its own on this machine."""

import logging
import time
from functools import partial

import numpy as np
import psutil

from benchmarks.loopback import IdleSite, consortium, site_setups
from benchmarks.setting import Data, Setting, header, row, timed
from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.objective.couplings import PAPER_GRID
from federated.analyses.linear.objective.model import Model
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.simulated import simulated_federation
from federated.protocol.arrays import pack
from federated.protocol.cohort_pb2 import OpenRequest
from federated.protocol.envelope_pb2 import Request
from federated.report.model import model_report
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup
from federated.validation.plan import Plan

EDGES = 60_031
ROUND_TRIP = 0.05


def network(setting: Setting) -> None:
    """A round and a search over gRPC with masks, against in-process; with 50 ms round trips; with 50 sites"""
    logging.getLogger("federated").setLevel(logging.ERROR)  # it would name each site that is still starting
    many, replies = (50, 3000) if setting.full else (8, 200)
    title = f"One masked sum over gRPC, {EDGES:,} float32 each way and no mathematics"
    header(title, "sites", "median", "95th percentile", "CPU time, all processes")
    for sites in (7, many):
        _round(sites, repeats=replies // sites)
    coarse = PAPER_GRID[4::4]
    _searches(setting.data, PAPER_GRID if setting.full else coarse, with_delay=True)
    regions = setting.data.centres
    _searches(Data.simulated(regions=regions, sites=many, subjects=25 * many), coarse)


def _round(sites: int, repeats: int) -> None:
    values = np.random.default_rng(0).random(EDGES, dtype=np.float32)
    nobody = Cohort((), np.zeros((0, 1)), np.zeros(0, np.int8))
    with consortium([SiteSetup(f"site{k}", nobody) for k in range(sites)], kind=IdleSite) as federation:

        def one_round() -> float:
            start = time.perf_counter()
            (total,) = federation.total(Request(open=OpenRequest(screening=pack(values))))
            seconds = time.perf_counter() - start
            assert abs(total[:10] - sites * values[:10]).max() < 1e-4 * sites
            return seconds

        for _ in range(10):
            one_round()
        before = _cpu_seconds()
        seconds = [one_round() for _ in range(repeats)]
        cpu = (_cpu_seconds() - before) / repeats
    row(sites, *(f"{1e3 * value:.1f} ms" for value in (*np.percentile(seconds, [50, 95]), cpu)))


def _searches(data: Data, grid: tuple[float, ...], with_delay: bool = False) -> None:
    model = Model(data.X.shape[1], "graphnet", "multitask", centres=data.centres)
    plan = Plan(lam=grid, gamma=grid)
    setups = site_setups(data.X, data.y, data.sites, Policy(approved=Linear(model, plan)))
    ways = {
        "in-process, not masked": partial(simulated_federation, setups, "local"),
        "gRPC, masked": partial(consortium, setups),
    }
    if with_delay:
        ways[f"gRPC, masked, {1e3 * ROUND_TRIP:.0f} ms round trips"] = partial(consortium, setups, ROUND_TRIP)
    title = f"GraphNet search, {len(grid)} × {len(grid)}, {len(setups)} sites, {len(data.y):,} subjects"
    header(title, "sites", "search", "ratio", "CPU time", "exchanges", "traffic", "objective")
    times = []
    for name, start in ways.items():
        with start() as federation:
            before = _cpu_seconds()
            seconds, results = timed(partial(_search, federation, model, plan))
            cpu, traffic = _cpu_seconds() - before, federation.traffic
        times.append(seconds)
        row(
            name,
            f"{seconds:.1f} s",
            f"{seconds / times[0]:.2f}×",
            f"{cpu:.1f} s",
            traffic.rounds,
            f"{(traffic.bytes_up + traffic.bytes_down) / 1e9:.2f} GB",
            f"{results['model']['objective']:.4f}",
        )


def _search(federation: Federation, model: Model, plan: Plan) -> dict:
    results = train(federation, open_cohorts(federation), model, plan)
    assert not any(model_report(results).problems()), "a time without its certificates is void"
    return results


def _cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children()))
