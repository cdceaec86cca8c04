"""What the coupling and the engine cost, and what starting costs."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.baseline import search
from benchmarks.setting import REAL, Data, Setting, header, row, timed
from federated.analyses.linear.objective.penalties import PENALTIES

COMMAND = str(Path(sys.executable).with_name("federated"))
COARSE = 2.0 ** np.array([-12, -8, -4])


def couplings(setting: Setting) -> None:
    """Separate and pooled searches against multitask"""
    header("Couplings", "penalty", "grid", "multitask", "separate", "pooled")
    for penalty, kind in PENALTIES.items():
        if kind.smooth:
            seconds = [search(setting, penalty, c)[0] for c in ("multitask", "separate", "pooled")]
        else:
            coarse = partial(setting.data.search, penalty=penalty, lam=COARSE, gamma=COARSE)
            seconds = [timed(partial(coarse, coupling=c))[0] for c in ("multitask", "separate", "pooled")]
        ratios = (f"{other / seconds[0]:.2f}×" for other in seconds[1:])
        row(penalty, "11 × 11" if kind.smooth else "3 × 3", f"{seconds[0]:.0f} s", *ratios)


def with_peak_memory(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the most bytes held by this process and its descendants, shared pages counted once."""
    peak, done, own = 0, threading.Event(), psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not done.wait(2):
            with suppress(psutil.Error):
                memories = [p.memory_full_info() for p in (own, *own.children(recursive=True))]
                peak = max(peak, sum(getattr(memory, "pss", memory.uss) for memory in memories))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return timed(work)[0], peak
    finally:
        done.set()
        watcher.join()


def engines(setting: Setting) -> None:
    """A search on Ray actors against in-process, and peak memory"""
    data = setting.data
    tiny = Data.simulated(regions=10, sites=len(set(data.sites)), subjects=len(data.y))
    header("Engines, GraphNet search", "engine", "start-up", "search", "ratio", "peak memory", "idle")
    times = []
    for engine in ("local", "ray"):
        options = {"penalty": "graphnet", "engine": engine}
        tiny.search(lam=0.1, gamma=0.1, **options)  # actors may have kernels of their own to compile
        start_up, idle = with_peak_memory(partial(tiny.search, lam=0.1, gamma=0.1, **options))
        seconds, peak = with_peak_memory(partial(data.search, **options))
        times.append(seconds - start_up)
        memory = (f"{size / 1e9:.1f} GB" if size else "" for size in (peak, idle))
        row(engine, f"{start_up:.1f} s", f"{times[-1]:.0f} s", f"{times[-1] / times[0]:.2f}×", *memory)


def starting(setting: Setting) -> None:
    """--help, the demo with and without compiled kernels, and a small study from the command line"""
    header("Starting", "command", "time", "kernels compiled")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}

        def run(*arguments: str) -> None:
            subprocess.run(
                [COMMAND, *arguments], cwd=folder, env=environment, check=True, capture_output=True
            )

        def show(title: str, *arguments: str) -> None:
            before = set(Path(folder).rglob("*.nbc"))
            seconds, _ = timed(partial(run, *arguments))
            row(title, f"{seconds:.2f} s", len(set(Path(folder).rglob("*.nbc")) - before))

        show("`--help`", "--help")
        show("`demo`, first run", "demo")
        show("`demo`, second run", "demo")
        run("simulate", "small", "--regions", "39", "--subjects", "150", "--sites", "3")
        run("fit", "small/study.toml", "--out", "first", "--engine", "local")
        for engine in ("local", "ray"):
            title = f"`fit --engine {engine}`, 39 regions, 150 subjects"
            show(title, "fit", "small/study.toml", "--out", engine, "--engine", engine)


def permutations(setting: Setting) -> None:
    """A permutation test of one elastic-net model, against one cross-validation of it"""
    is_real = setting.full and REAL.exists()
    data = Data.real("adhd200") if is_real else Data.simulated(regions=30, sites=4, subjects=160)
    count, model = 1000 if setting.full else 50, partial(data.search, lam=2**-5, gamma=2**-5)
    once, _ = timed(model, repeats=5)
    seconds, fitted = timed(partial(model, permutations=count))
    header(
        "ADHD-200" if is_real else "Simulated",
        "one cross-validation",
        f"{count:,} permutations",
        "ratio",
        "p",
    )
    row(f"{once:.2f} s", f"{seconds:.0f} s", f"{seconds / once:.0f}×", f"{fitted.p_value_:.2f}")
