"""The Gaussian process against GPy and PyMC, in CPU time on one core. Needs the `gp-benchmarks` extra."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.setting import REAL, SEED, Result, Setting, header, row
from federated import GPClassifier
from federated.analyses.gp.inference.diagnostics import effective_size
from federated.analyses.gp.inference.fitting import Sampling, fit
from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.gp.saved import SavedGp
from federated.analyses.gp.tables import read_training

FIXED = (1.0, 0.01, 2.0, 25.0)
FEATURES = 410
TEST_ROWS = 119_748
GPY_ROWS = 3_000  # all would take it many minutes, and each block of rows costs the same


def gaussian_process(setting: Setting) -> None:
    """GP fits and predictions against GPy, and sampling against PyMC"""
    if not (find_spec("GPy") and find_spec("pymc")):
        print('\nSkipped the Gaussian process, which needs: pip install -e ".[benchmarks,gp-benchmarks]"')
        return
    folder = REAL / "mlsp2014"
    if folder.exists():
        found = read_training(
            [folder / "train_FNC.csv", folder / "train_SBM.csv"], folder / "train_labels.csv"
        )
        name, (X, y) = "MLSP 2014", (found.rows, found.is_case)
    else:
        name, (X, y) = "generated data", generated(86)
    from benchmarks import gp_peers  # noqa: F401 - first, so that the limit reaches the peers' libraries

    with threadpool_limits(1):
        GPClassifier("mcmc", chains=1, draws=20).fit_quietly(X, y)  # compiles
        fits(name, X, y, 1000 if setting.full else 200)
        sampling(name, X, y, *((2, 1000) if setting.full else (1, 100)))
        predictions(X, y, *((TEST_ROWS, 1000) if setting.full else (5000, 100)))


def generated(subjects: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(SEED)
    X, y = rng.normal(0.5, 1, (subjects, FEATURES)), np.arange(subjects) % 2 == 1
    X[y, :40] += 0.3
    return X, y


def cpu_time(work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)), result


def fits(name: str, X: np.ndarray, y: np.ndarray, many: int) -> None:
    from benchmarks.gp_peers import gpy_fit

    differences = ("difference in log marginal likelihood", "in probability")
    header(f"Fits: {name}, and {many:,} generated", "fit", "subjects", "ours", "GPy", "ratio", *differences)
    for inference in ("laplace", "ep"):
        for rows, labels, learn, repeats in (
            (X, y, False, 21),
            (X, y, True, 3),
            (*generated(many), False, 1),
        ):
            gp = GPClassifier(inference) if learn else GPClassifier(inference, *FIXED, optimize=False)
            ours, _ = cpu_time(partial(gp.fit, rows, labels), max(repeats, 3))
            scale = rows.std(axis=0, ddof=1)
            work = partial(gpy_fit, rows / scale, labels, inference, None if learn else FIXED)
            theirs, model = cpu_time(work, repeats)
            new = (rows[:40] + rows[40:80]) / 2
            apart = np.abs(gp.predict_proba(new)[:, 1] - model.predict(new / scale)[0][:, 0]).max()
            row(
                f"{inference}, {'optimised' if learn else 'fixed'}",
                f"{len(rows):,}",
                *(f"{1e3 * seconds:,.1f} ms" for seconds in (ours, theirs)),
                f"{theirs / ours:.1f}×",
                f"{abs(gp.log_marginal_likelihood_ - float(model.log_likelihood())):.0e}",
                f"{apart:.0e}",
            )


def sampling(name: str, X: np.ndarray, y: np.ndarray, chains: int, draws: int) -> None:
    """Our time includes the start and the burn-in. Compiling is counted for neither."""
    from benchmarks.gp_peers import pymc_draws

    geometry = Geometry(X, np.zeros(X.shape[1], dtype=np.intp))
    work = partial(fit, geometry, 2.0 * y - 1, GpModel("mcmc"), Sampling(chains, draws, SEED), lambda: None)
    seconds, found = cpu_time(work)
    assert found.chains
    tuning, drawing, logs = pymc_draws(geometry.pairs(), 2.0 * y - 1, found.prior, chains, draws)
    columns = ("time", "least effective size", "per second", "mean log hyperparameters ± error")
    header(f"Sampling: {name}, {chains} × {draws:,} draws", "sampler", *columns)
    rates = []
    for sampler, spent, values in (
        ("ours", seconds, found.chains.logs),
        ("PyMC, tuning not counted", drawing, logs),
        ("PyMC, with tuning", tuning + drawing, logs),
    ):
        each = np.moveaxis(values, 2, 0)
        sizes = np.array([effective_size(one) for one in each])
        means = (
            f"{one.mean():.2f} ± {one.std() / size**0.5:.2f}" for one, size in zip(each, sizes, strict=True)
        )
        rates.append(sizes.min() / spent)
        ratio = f" (ours is {rates[0] / rates[-1]:.1f}×)" * (len(rates) > 1)
        row(sampler, f"{spent:.1f} s", f"{sizes.min():.0f}", f"{rates[-1]:.1f}{ratio}", ", ".join(means))


def predictions(X: np.ndarray, y: np.ndarray, subjects: int, draws: int) -> None:
    from benchmarks.gp_peers import gpy_probabilities

    gp, scale = GPClassifier("mcmc", chains=1, draws=draws).fit_quietly(X, y), X.std(axis=0, ddof=1)
    new = np.random.default_rng(SEED).normal(X.mean(axis=0), scale, (subjects, X.shape[1]))
    ours, found = cpu_time(partial(gp.predict_proba, new))
    theirs, expected = gpy_probabilities(gp.posterior_, X / scale, new[:GPY_ROWS] / scale)
    theirs *= subjects / GPY_ROWS
    title = f"Predicting {subjects:,} generated rows from {len(gp.posterior_.weights)} draws"
    header(
        title,
        "ours",
        f"GPy, once per draw, scaled from {GPY_ROWS:,} rows",
        "ratio",
        "difference in probability",
    )
    row(
        f"{ours:.1f} s",
        f"{theirs:.1f} s",
        f"{theirs / ours:.1f}×",
        f"{np.abs(found[:GPY_ROWS, 1] - expected).max():.0e}",
    )
    header("The same in a process of its own", "from", "wall time", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        columns = tuple(f"x{j}" for j in range(X.shape[1]))
        with Path(folder, "gp.npz").open("wb") as file:
            SavedGp(gp.posterior_, columns, settings={}).write_to(file)
        for file_name, values in (("X", X), ("y", y), ("new", new)):
            np.save(Path(folder, file_name), values)
        for table, part in (("a.csv", slice(378)), ("b.csv", slice(378, None))):
            values, names = (
                np.column_stack([np.arange(subjects), new[:, part]]),
                ",".join(("Id", *columns[part])),
            )
            np.savetxt(Path(folder, table), values, "%.6g", ",", header=names, comments="")
        script = (
            "from numpy import load; from federated import GPClassifier as G; "
            f"G('mcmc', chains=1, draws={draws}).fit(load('X.npy'), load('y.npy'))"
            ".predict_proba(load('new.npy'))"
        )
        row("an array, with the fit", *_watch(folder, "-c", script))
        row(
            "CSV files, by the command",
            *_watch(folder, *["-m", "federated", "gp", "predict", "gp.npz", "a.csv", "b.csv"]),
        )


def _watch(folder: str, *arguments: str) -> tuple[str, str]:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return f"{time.perf_counter() - start:.1f} s", f"{peak / 1e9:.2f} GB"
