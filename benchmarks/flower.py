"""A pooled logistic fit on Ray, against Flower's simulation with L-BFGS at the server."""

import logging
import os
import tempfile
import time
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.channel import kept_running
from benchmarks.setting import REAL, Data, Setting, header, row, timed
from federated.engines.ray import session
from federated.engines.ray.engine import ray_engine
from federated.estimators import training
from federated.threads import blas

GAMMAS = (2.0, 2.0**-2, 2.0**-5)
REPEATS = 5
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "FLWR_TRACING_ENABLED": "0"}


@cache
def _partition(folder: str, site: int) -> tuple[np.ndarray, np.ndarray]:
    blas().limit(limits=1)
    with np.load(Path(folder, f"{site}.npz")) as file:
        return file["X"], file["signs"]


def _loss_and_gradient(folder: str, message, context):
    """A site's sums, in one float32 array."""
    from flwr.app import ArrayRecord, Message, RecordDict

    X, signs = _partition(folder, context.node_config["partition-id"])
    (point,) = message.content["point"].to_numpy_ndarrays()
    margins = signs * (X @ point[:-1] + point[-1])
    slopes = -signs * expit(-margins)
    sums = np.concatenate([slopes @ X, [slopes.sum(), np.logaddexp(0, -margins).sum()]], dtype=np.float32)
    return Message(RecordDict({"sums": ArrayRecord([sums])}), reply_to=message)


def _l_bfgs(grid, data: Data, gamma: float, enough: float) -> tuple[int, int]:
    """Exchanges and bytes until the objective is `enough`, which a real server could not know."""
    from flwr.app import ArrayRecord, Message, RecordDict

    values, sizes = [], []

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        content = RecordDict({"point": ArrayRecord([point.astype(np.float32)])})
        due = set(grid.push_messages([Message(content, node, "train") for node in grid.get_node_ids()]))
        sums = np.zeros(len(point) + 1)
        while due:  # `send_and_receive` would sleep for a tenth of a second between looks
            time.sleep(0.002)
            for reply in grid.pull_messages(due):
                due.remove(reply.metadata.reply_to_message_id)
                sums += reply.content["sums"].to_numpy_ndarrays()[0] / len(data.y)
                sizes.append(content["point"].count_bytes() + reply.content["sums"].count_bytes())
        weights = np.append(point[:-1], 0)
        values.append(value := sums[-1] + gamma * weights @ weights / 2)
        return value, (sums[:-1] + gamma * weights) * (value > enough)

    minimize(evaluate, np.zeros(data.X.shape[1] + 1), jac=True, method="L-BFGS-B", tol=0)
    assert values[-1] <= enough
    return len(values), sum(sizes)


def _simulate(data: Data, targets: dict[float, float]) -> dict[float, tuple[float, tuple[int, int]]]:
    """For each γ, the seconds, exchanges and bytes of a fit, once Flower's actors have read their rows."""
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.simulation import run_simulation

    logging.getLogger("flwr").setLevel(logging.ERROR)
    server, client, sites, found = ServerApp(), ClientApp(), np.unique(data.sites), {}

    # Centred at no charge, since L-BFGS otherwise takes several times the exchanges. The optimum is the same.
    centred = (data.X - data.X.mean(axis=0)).astype(np.float32)

    @server.main()
    def fit_all(grid, _):
        while len(grid.get_node_ids()) < len(sites):
            time.sleep(0.1)
        _l_bfgs(grid, data, GAMMAS[0], targets[GAMMAS[0]])
        for gamma, enough in targets.items():
            found[gamma] = timed(partial(_l_bfgs, grid, data, gamma, enough), REPEATS)

    # Flower would start Ray with its defaults, unless one is running.
    with tempfile.TemporaryDirectory() as folder, session.ray_session(), blas().limit(limits=1):
        for k, name in enumerate(sites):
            own = data.sites == name
            signs = np.where(data.y[own] > 0, 1, -1).astype(np.float32)
            np.savez(Path(folder, f"{k}.npz"), X=centred[own], signs=signs)
        client.train()(partial(_loss_and_gradient, folder))
        one_core_each = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
        run_simulation(server, client, len(sites), backend_config=one_core_each)
    return found


def _recorded(attempt, runs: list, federation, *arguments):
    """Notes the seconds, exchanges and bytes of all that a fit does once the sites have their rows."""
    start, trained, traffic = time.perf_counter(), attempt(federation, *arguments), federation.traffic
    runs.append((time.perf_counter() - start, traffic.rounds, traffic.bytes_up + traffic.bytes_down))
    return trained


def flower(setting: Setting) -> None:
    """A pooled logistic fit on Ray to within 1e-3, against Flower's simulation; start-up aside"""
    if not find_spec("flwr"):
        print('\nSkipped Flower, which needs an environment with: pip install -e ".[flower-benchmarks]"')
        return
    os.environ.update(QUIET)
    session.quiet_ray()
    is_real = setting.full and REAL.exists()
    data = Data.real("abide") if is_real else Data.simulated(regions=30, sites=4, subjects=160)
    fit = partial(data.fit, penalty="elastic_net", coupling="pooled", loss="logistic", lam=0)
    targets = {gamma: fit(gamma=gamma, tol=1e-6).objective_ * (1 + 1e-3) for gamma in GAMMAS}
    ours = {}
    with kept_running(ray_engine) as engine:
        fit(gamma=GAMMAS[0], engine=engine)
        for gamma, enough in targets.items():
            with patch.object(training, "_attempt", partial(_recorded, training._attempt, runs := [])):
                whole, model = timed(partial(fit, gamma=gamma, engine=engine), REPEATS)
            assert model.objective_ <= enough
            ours[gamma] = whole, *sorted(runs)[REPEATS // 2]
    # Flower shuts Ray down itself, after which a stray call would start another with its defaults.
    with (
        patch("ray._private.auto_init_hook.enable_auto_connect", False),
        patch.object(session, "_OBJECT_STORE_BYTES", 2 << 30),
    ):
        theirs = _simulate(data, targets)
    columns = (
        "ours",
        "Flower",
        "ratio",
        "our whole call",
        "our exchanges",
        "Flower's",
        "our traffic",
        "Flower's",
    )
    header(f"Pooled logistic regression, {'ABIDE I' if is_real else 'simulated'}", "γ", *columns)
    for gamma in GAMMAS:
        (whole, seconds, rounds, size), (its_seconds, (its_rounds, its_size)) = ours[gamma], theirs[gamma]
        times = f"{seconds:.3f} s", f"{its_seconds:.2f} s", f"{its_seconds / seconds:.1f}×", f"{whole:.3f} s"
        sizes = (f"{value / 1e6:.1f} MB" for value in (size, its_size))
        row(f"2^{np.log2(gamma):.0f}", *times, rounds, its_rounds, *sizes)
