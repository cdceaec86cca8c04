"""The study that `init` drafts, as a user runs it; and a dense pooled fit against its peers."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.setting import REAL, ROOT, SEED, Data, Setting, header, row
from federated import MultisiteSVC, matrix_logarithm

RELEASE = "477bc25"  # the baseline: release 0.2.0


class Command(NamedTuple):
    """The `federated` of one source tree, run in a folder."""

    source: Path
    folder: Path

    def __call__(self, *arguments: object) -> tuple[float, int]:
        """The seconds that it took, and its peak memory in bytes."""
        self.folder.mkdir(exist_ok=True)
        words, start = [sys.executable, "-m", "federated", *map(str, arguments)], time.perf_counter()
        with (self.folder / "output.txt").open("w+") as output:
            environment = os.environ | {"PYTHONPATH": str(self.source)}
            process = subprocess.Popen(words, cwd=self.folder, env=environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                output.seek(0)
                raise RuntimeError(output.read())
        return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def draft(self, data: list[object]) -> None:
        """Also caches the connectomes."""
        self("init", *data)
        self("check", "study.toml")

    def fit(self, engine: str) -> tuple[float, int, dict[str, Any]]:
        seconds, memory = self("fit", "study.toml", "--out", engine, "--engine", engine)
        results = json.loads((self.folder / engine / "results.json").read_text())
        assert results["model"]["converged"] and not results["search"]["unconverged"]
        return seconds, memory, results


def simulated(folder: Path, regions: int, sites: int, subjects: int) -> list[object]:
    """Writes a study, and returns what `init` needs to be told of it."""
    size = f"--regions={regions} --sites={sites} --subjects={subjects} --seed={SEED} --effect=0.02"
    Command(ROOT, folder)("simulate", "data", *size.split())
    data = folder / "data"
    return [data / "subjects.csv", data, "--label=diagnosis", "--case=case", "--control=control"]


def abide() -> list[object]:
    data = REAL / "abide"
    classes = ["--label=DX_GROUP", "--case=1", "--control=2"]
    return [data / "phenotypes.csv", data / "timeseries", *classes, "--atlas", data / "nodes.csv"]


def traffic(results: dict[str, Any]) -> int:
    return int(results["traffic"]["bytes_up"] + results["traffic"]["bytes_down"])


def selected(results: dict[str, Any]) -> str:
    """The numbers of edges that the grid's points select, but for none."""
    counts = {
        round(point["sparsity"] * results["cohort"]["features"]) for point in results["search"]["cells"]
    }
    shown = [f"{count:,}" for count in sorted(counts - {0})]
    return ", ".join(shown if len(shown) < 10 else [*shown[:2], "...", shown[-1]])


def drafted_study(setting: Setting) -> None:
    """`init` and `fit` on ABIDE, against release 0.2.0; about four minutes"""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        archive = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True
        ).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder / "release", filter="data")
        small = simulated(folder / "small", 40, 4, 200)
        sources = {"0.2.0": folder / "release", "this": ROOT}
        for name, source in sources.items():  # so that the kernels are compiled
            (command := Command(source, folder / f"warm-{name}")).draft(small)
            command.fit("local")
        commands = {name: Command(source, folder / name) for name, source in sources.items()}
        for command in commands.values():
            command.draft(abide() if setting.full and REAL.exists() else small)
        compare(commands)


def compare(commands: dict[str, Command]) -> None:
    columns = "starting", "time", "ratio", "traffic", "AUC", "edges selected"
    header("The drafted study", "engine", "release", *columns)
    for engine in ("local", "ray"):
        times = []
        for name, command in commands.items():
            seconds, _, results = command.fit(engine)
            times.append(seconds)
            auc = results["estimate"]["within_site_auc"]["value"]
            figures = f"{seconds:.1f} s", f"{times[0] / seconds:.1f}×", f"{traffic(results) / 1e9:.3f} GB"
            starting = f"{results['seconds']['starting']:.1f} s"
            row(engine, name, starting, *figures, f"{auc:.3f}", selected(results))


def abcd_size(setting: Setting) -> None:
    """The drafted study of 10,000 subjects, 21 sites and 333 regions; about five minutes, and 7 GB of disk"""
    regions, sites, subjects = (333, 21, 10_000) if setting.full else (40, 5, 500)
    with tempfile.TemporaryDirectory() as scratch:
        command = Command(ROOT, Path(scratch))
        command("init", *simulated(command.folder, regions, sites, subjects))
        reading, _ = command("check", "study.toml")
        seconds, memory, results = command.fit("local")
    features = 4 * results["cohort"]["subjects"] * results["cohort"]["features"]
    header(f"{subjects:,} subjects", "check", "fit", "features", "peak memory", "traffic", "edges selected")
    sizes = f"{features / 1e9:.2f} GB", f"{memory / 1e9:.2f} GB ({memory / features:.2f}×)"
    row(f"{reading:.0f} s", f"{seconds:.0f} s", *sizes, f"{traffic(results) / 1e9:.2f} GB", selected(results))


def _pooled_data(setting: Setting) -> Iterator[tuple[str, Data]]:
    yield "160 × 435", Data.simulated(regions=30, sites=4, subjects=160)
    yield "400 × 4,950", Data.simulated(regions=100, sites=4, subjects=400)
    if setting.full and REAL.exists():
        yield "ABIDE", (data := Data.real("abide"))
        yield "ABIDE, logarithm", Data(matrix_logarithm(data.X), data.y, data.sites, data.centres)


def _logistic(data: Data, gamma: float, point: np.ndarray) -> tuple[float, np.ndarray]:
    """The objective and its gradient, at the weights and then the intercept."""
    signs, weights = np.where(data.y > 0, 1, -1), point[:-1]
    margins = signs * (data.X @ weights.astype(data.X.dtype) + point[-1])
    slopes = -signs * expit(-margins) / len(signs)
    gradient = np.append(slopes.astype(data.X.dtype) @ data.X + gamma * weights, slopes.sum())
    return np.logaddexp(0, -margins).mean() + gamma * weights @ weights / 2, gradient


def _l_bfgs_evaluations(data: Data, gamma: float, enough: float) -> int:
    """Until the objective is `enough`, which a real server could not know."""
    values = []

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        values.append((found := _logistic(data, gamma, point))[0])
        return found if found[0] > enough else (found[0], 0 * point)

    minimize(evaluate, np.zeros(data.X.shape[1] + 1), jac=True, method="L-BFGS-B", tol=0)
    return len(values)


def _cpu_time(work: Callable[[], object]) -> float:
    """The least of three, with one thread for BLAS, which on few cores suits scikit-learn best."""
    with threadpool_limits(1):
        return min(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))


def pooled_logistic(setting: Setting) -> None:
    """A dense pooled logistic fit to 1e-3, against scikit-learn and against L-BFGS on summed gradients"""
    columns = "ours", "scikit-learn", "ratio", "our rounds", "L-BFGS's", "our traffic", "L-BFGS's"
    header("Pooled logistic regression, CPU time", "data", "γ", *columns)
    for name, data in _pooled_data(setting):
        for gamma in (2.0**-2, 2.0**-5, 2.0**-8):
            model = MultisiteSVC(coupling="pooled", loss="logistic", lam=0, gamma=gamma)
            fit = partial(model._train, data.X, data.y, data.sites, None, None, seed=0, folds=0)
            sent = traffic(fit())
            ours = _cpu_time(partial(model.fit, data.X, data.y, data.sites))
            enough = model.set_params(tol=1e-7).fit(data.X, data.y, data.sites).objective_ * (1 + 1e-3)
            rounds = model.set_params(tol=1e-3).fit(data.X, data.y, data.sites).n_iter_
            for tol in 10.0 ** -np.arange(4, 8):  # its default, unless that falls short
                peer = LogisticRegression(C=1 / (gamma * len(data.y)), tol=tol, max_iter=10_000)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    theirs = _cpu_time(partial(peer.fit, data.X, data.y))
                if _logistic(data, gamma, np.append(peer.coef_, peer.intercept_))[0] <= enough:
                    break
            evaluations = _l_bfgs_evaluations(data, gamma, enough)
            vectors = evaluations * 2 * len(model.sites_) * 4 * (data.X.shape[1] + 1)  # float32, each way
            times = f"{1e3 * ours:.1f} ms", f"{1e3 * theirs:.1f} ms", f"{theirs / ours:.2f}×"
            sizes = (f"{size / 1e6:.2f} MB" for size in (sent, vectors))
            row(name, f"2^{np.log2(gamma):.0f}", *times, rounds, evaluations, *sizes)
