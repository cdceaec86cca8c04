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
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from federated.errors import InputError
from federated.hardware import available_cores
from federated.storage.files import write_file

NODE_LABEL = "federated/node"  # its value is the node's name
NODE_PORTS = (10000, 10001)
WORKER_PORTS = range(10002, 20000)  # Ray's usual ones
REAL_HOME = "FEDERATED_HOME"  # the variable by which an actor finds the home folder that Ray was denied

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system: loopback, unless given an address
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
_NO_IDLE_WORKERS = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
_SILENT = {"log_to_driver": False, "logging_level": logging.ERROR}
_OBJECT_STORE_BYTES = 80 << 20  # about the least that Ray accepts; a study stores nothing there
_LONGEST_TEMP_DIR = 20  # Ray's socket names take the rest of the 103 bytes that a socket's path may have


@contextmanager
def ray_session() -> Iterator[None]:
    """Use the caller's Ray if one is running. Otherwise start a private one, and end it afterwards."""
    ray = quiet_ray()
    if ray.is_initialized():
        yield
        return
    with _private_folder(ray.shutdown) as folder:
        # The token keeps this machine's other users out. Ray would make one too, and announce it.
        with _quietly(folder, secrets.token_hex()):
            ray.init(
                address="local",
                include_dashboard=False,
                _temp_dir=folder,
                _system_config=dict(_LEAN),
                **_hardware(),
                **_SILENT,
            )
        yield


@contextmanager
def joined_session(head: str, host: str) -> Iterator[None]:
    """Drive a cluster from its node at `host`, which is on this machine. Starts no process."""
    ray = quiet_ray()
    with _private_folder(ray.shutdown):
        with _environment(_QUIET):
            ray.init(address=head, _node_ip_address=host, **_SILENT)
        yield


@contextmanager
def running_node(
    host: str, port: int, head: str | None, name: str, token: str
) -> Iterator[Callable[[], bool]]:
    """A cluster's head at `host` and `port`, or a node that joins `head`. Yields a test of its health."""
    quiet_ray()
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    logging.getLogger("ray").setLevel(logging.ERROR)

    class QuietNode(Node):
        def start_api_server(self, **_: Any) -> None:
            """Even with the dashboard and usage statistics off, this process would send a report."""

    def end() -> None:
        if node:
            node.kill_all_processes(check_alive=False, allow_graceful=True)  # so it says that it is leaving

    node = None
    role: dict[str, Any] = (
        {"gcs_address": head}
        if head
        else {"gcs_server_port": port, "_system_config": _LEAN | _NO_IDLE_WORKERS}
    )
    with _private_folder(end) as folder:
        with _quietly(folder, token):
            parameters = RayParams(
                node_ip_address=host,
                labels={NODE_LABEL: name},
                node_manager_port=NODE_PORTS[0],
                object_manager_port=NODE_PORTS[1],
                min_worker_port=WORKER_PORTS[0],
                max_worker_port=WORKER_PORTS[-1],
                include_dashboard=False,
                include_log_monitor=False,  # type: ignore[arg-type]
                no_monitor=True,  # the autoscaler
                temp_dir=folder,
                **_hardware(),
                **role,
            )
            try:
                node = QuietNode(parameters, head=not head, shutdown_at_exit=False)
            except Exception as error:  # Ray raises plain ones
                raise OSError(f"Ray could not start. Check the firewall and the load.\n{error}") from error
        yield lambda: not node.dead_processes()


def quiet_ray() -> ModuleType:
    """Import Ray through this."""
    with _environment(_QUIET):
        import ray
        from ray._private import ray_constants
        from ray._private.client_mode_hook import client_mode_should_convert

    if client_mode_should_convert():  # asked first, since under Ray Client any call goes to its server
        raise InputError(
            "This process uses Ray Client (a ray:// address), which runs everything on another machine, so "
            'nothing was sent. Call ray.shutdown() first, or use the "local" engine. For data that are on '
            "a cluster's nodes, run a study file with a [cluster] table on one of them."
        )
    if not ray.is_initialized():
        # Ray reads these when first imported, which the caller may have done already.
        ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    return ray


@contextmanager
def using_token(token: str) -> Iterator[None]:
    with _environment({"RAY_AUTH_TOKEN": token}):
        _forget_token()
        try:
            yield
        finally:
            _forget_token()


def _hardware() -> dict[str, Any]:
    return {
        "num_cpus": available_cores(),
        "num_gpus": 0,
        "resources": {"TPU": 0},  # finding one leads to another metadata probe
        "object_store_memory": _OBJECT_STORE_BYTES,
    }


@contextmanager
def _private_folder(shut_down: Callable[[], None]) -> Iterator[str]:
    """For Ray's files. It goes afterwards, with every process that was started in it."""
    from ray._private import worker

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
        # Despite log_to_driver, Ray prints a paragraph about each process that dies. The engine tells of it.
        cleanup.callback(setattr, worker, "_worker_logs_enabled", worker._worker_logs_enabled)
        worker._worker_logs_enabled = False
        folder = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True)
        )
        cleanup.callback(_stop, folder, shut_down)
        yield folder


@contextmanager
def _quietly(folder: str, token: str) -> Iterator[None]:
    """The environment for the processes that Ray starts."""
    # The metadata probe runs only when this file is missing from the home folder.
    write_file(Path(folder, "ray_bootstrap_config.yaml"), b"{}", durable=False)
    home = {
        "HOME": folder,
        "USERPROFILE": folder,
        "PYTHONUSERBASE": site.getuserbase(),
        REAL_HOME: os.path.expanduser("~"),  # noqa: PTH111 - Path.home() raises if there is none
    }
    with _environment(_QUIET | home | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}):
        _forget_token()
        yield


def _stop(folder: str, shut_down: Callable[[], None]) -> None:
    """Ray's own shutdown does not wait for workers, and misses everything if start-up was interrupted."""
    started = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):
                started += [child, *child.children(recursive=True)]
    try:
        shut_down()
    finally:
        for process in started:
            with suppress(psutil.Error):
                process.kill()


def _forget_token() -> None:
    """Ray remembers its access token from one session to the next."""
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
