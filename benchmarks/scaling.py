"""How time and memory grow with the data, and how near a round is to the machine's limits."""

import re
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.setting import REAL, Data, Setting, header, row, timed
from federated.analyses.linear.kernels import products
from federated.analyses.linear.kernels.differences import Differences
from federated.analyses.linear.kernels.smoothing import new_flow
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.objective.penalties import PENALTIES


def sizes(setting: Setting) -> None:
    """One fit at other sizes, on ABIDE, and prediction"""
    regions, subjects = (347, 628) if setting.full else (60, 160)
    usual = {"regions": regions, "sites": 7, "subjects": subjects}
    cases = {
        "as above": usual,
        "39 regions, 150 subjects, 3 sites": {"regions": 39, "sites": 3, "subjects": 150},
        "ten times the subjects": usual | {"subjects": 10 * subjects},
        f"{1000 if setting.full else 170} regions": usual | {"regions": 1000 if setting.full else 170},
        "50 sites": usual | {"sites": 50, "subjects": max(subjects, 600)},
    }
    makers = {name: partial(Data.simulated, **size) for name, size in cases.items()}
    if setting.full and REAL.exists():
        makers["ABIDE, 16 sites"] = partial(Data.real, "abide")
    header(
        "One fit to 1e-3, λ = 2^-7, γ = 2^-10", "data", "features", "GraphNet", "fused lasso", "more memory"
    )
    for name, make in makers.items():
        data = make()
        runs = [timed(partial(data.fit, penalty=penalty)) for penalty in ("graphnet", "fused_lasso")]
        tracemalloc.start()
        data.fit(penalty="fused_lasso", max_iter=10)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = (f"{seconds:.2f} s, {fitted.n_iter_} rounds" for seconds, fitted in runs)
        row(name, f"{data.X.nbytes / 1e6:.1f} MB", *times, f"{peak / 1e6:.0f} MB")

    data = Data.simulated(regions=100 if setting.full else 20, sites=7, subjects=200)
    model, rows = data.fit(gamma=1.0, lam=1e-4), np.arange(100_000) % 200
    X, sites = data.X[rows], data.sites[rows]
    ours, _ = timed(partial(model.predict, X, sites=sites), repeats=3)
    floor, _ = timed(partial(np.matmul, X, model.coef_[0].astype(X.dtype)), repeats=3)
    header("Prediction", "subjects × edges", "time", "one BLAS product with X")
    row(f"{len(X):,} × {X.shape[1]:,}", f"{ours:.2f} s", f"{floor:.2f} s")


def subjects(setting: Setting) -> None:
    """The default search on 32 regions, with ten times the subjects (Linux)"""
    header("The default search on 32 regions", "subjects", "features", "time", "ratio", "peak memory")
    times = []
    for count in (700, 7000) if setting.full else (140, 1400):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:  # so that the peak is this search's
            size, seconds, peak = process.submit(_default_search, count).result()
        times.append(seconds)
        row(
            f"{count:,}",
            f"{size / 1e6:.1f} MB",
            f"{seconds:.1f} s",
            f"{seconds / times[0]:.1f}×",
            f"{peak / 1e6:.0f} MB",
        )


def _default_search(subjects: int) -> tuple[int, float, int]:
    data = Data.simulated(regions=32, subjects=subjects)
    data.search(lam=[2**-9, 2**-4], gamma=2**-9, cv=2)  # loads the kernels
    seconds, _ = timed(data.search)
    # getrusage would count the parent's peak too.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))
    return data.X.nbytes, seconds, 1024 * int(peak)


def limits(setting: Setting) -> None:
    """The kernels of a round against one core's arithmetic and memory bandwidth"""
    X, rng = setting.data.X, np.random.default_rng(0)
    (subjects, edges), square = X.shape, rng.random((2000, 2000), dtype=np.float32)

    def both_products(vectors: np.ndarray) -> None:
        for first in range(0, subjects, 90):
            products.forward(X[first : first + 90], vectors, 0, edges)
        for first in range(0, subjects, 90):
            block = X[first : first + 90]
            products.backward(block, np.ones((len(vectors), len(block)), X.dtype), vectors, 0, edges)

    header("One core", "kernel", "achieved", "limit", "share")
    with threadpool_limits(1):
        flops = 2 * len(square) ** 3 / timed(partial(np.matmul, square, square), repeats=5)[0] / 1e9
        bandwidth = X.nbytes / timed(partial(np.dot, X.ravel(), X.ravel()), repeats=9)[0] / 1e9
    one, many = (timed(partial(both_products, np.ones((n, edges), X.dtype)), repeats=5)[0] for n in (1, 30))
    for name, achieved, limit, unit in (
        ("Xw and Xᵀa, 1 problem", 2 * X.nbytes / one / 1e9, bandwidth, "GB/s"),
        ("Xw and Xᵀa, 30 problems", 30 * 4 * X.size / many / 1e9, flops, "GFLOP/s"),
    ):
        row(name, f"{achieved:.0f} {unit}", f"{limit:.0f} {unit}", f"{achieved / limit:.0%}")

    pairs, x = (
        Differences(Neighbourhood.from_centres(setting.data.centres)),
        rng.random(edges, dtype=np.float32),
    )
    flow = new_flow(pairs, PENALTIES["fused_lasso"], np.float32)
    flow.set_steps(1 + x)
    seconds = timed(partial(flow.smooth, x, 0.1, 100), repeats=3)[0] / 100
    achieved = 8 * 4 * pairs.count / seconds / 1e9  # a pair reads five numbers and writes three
    row("a sweep over all pairs, in cache", f"{achieved:.0f} GB/s, {seconds * 1e3:.2f} ms", "", "")
