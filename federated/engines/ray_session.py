"""The one place where Ray is started.

Left to itself, Ray asks cloud metadata addresses who it is, listens on the outward-facing address,
and under `uv run` uploads the working directory. None of that is acceptable beside patient data.
"""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from federated.engines.cores import available_cores

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this means loopback only
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LEAN = {
    "worker_niceness": 0,  # or sites would give way to every other program
    # The engine paces start-up itself. Ray prints warnings once there are four times this many actors.
    "worker_maximum_startup_concurrency": 1000,
    # Bookkeeping for a dashboard that is not there:
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
}
_LONGEST_TEMP_DIR = 20  # Ray's socket names take the rest of the 103 bytes that a socket's path may have


@contextmanager
def ray_session() -> Iterator[None]:
    """Use the caller's Ray if one is running. Otherwise start a private one, and end it afterwards."""
    with _environment(_QUIET):
        import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as cleanup:
        parent = tempfile.gettempdir()
        if len(os.fsencode(parent)) > _LONGEST_TEMP_DIR and os.name == "posix":
            parent = "/tmp"
        if threading.current_thread() is threading.main_thread():
            # Ray replaces this handler with one that raises SystemExit, which unwinds through here.
            cleanup.callback(
                signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
            )
        cleanup.callback(_forget_token)
        folder = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True)
        )
        cleanup.callback(_stop, folder)
        _start(folder)
        yield


def _start(folder: str) -> None:
    import ray
    from ray._private import ray_constants

    # Ray reads these when first imported, which the caller may have done already.
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    # The metadata probe runs only when this file is missing from the home folder.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    # Keeps this machine's other users out. Ray would make one too, and announce it on the terminal.
    token = Path(folder, ".ray", "auth_token")
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex())
    home = {"HOME": folder, "USERPROFILE": folder, "PYTHONUSERBASE": site.getuserbase()}
    with _environment(_QUIET | home):
        _forget_token()
        ray.init(
            address="local",
            num_cpus=available_cores(),
            num_gpus=0,
            resources={"TPU": 0},  # finding one leads to another metadata probe
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _temp_dir=folder,
            _system_config=dict(_LEAN),
        )


def _stop(folder: str) -> None:
    """Ray's own shutdown does not wait for workers, and misses everything if start-up was interrupted."""
    import ray

    started = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):
                started += [child, *child.children(recursive=True)]
    try:
        ray.shutdown()
    finally:
        for process in started:
            with suppress(psutil.Error):
                process.kill()


def _forget_token() -> None:
    """Ray keeps its access token in the home folder, and remembers it from one session to the next."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
