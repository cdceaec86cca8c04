"""The one place where Ray is started or joined, and the only one that imports its private modules.

Left to itself, Ray asks cloud metadata addresses who it is, sends a usage report even when told not to,
listens on the outward-facing address, and under `uv run` uploads the working directory. None of that is
acceptable beside patient data.
"""

import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from federated.engines.ray import forkserver
from federated.engines.scheduling import LOOPBACK
from federated.errors import InputError
from federated.hardware import available_cores
from federated.storage.files import write_file

NODE_LABEL = "federated/node"  # its value is the node's name
REAL_HOME = "FEDERATED_HOME"  # the variable by which an actor finds the home folder that Ray was denied
FORKS = sys.platform == "linux"  # whether a private Ray's workers are copies; elsewhere those are unsound

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system: loopback, unless given an address
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # or older releases print a tip
}
_LEAN: dict[str, Any] = {
    "worker_niceness": 0,  # or sites would give way to every other program
    # The engine paces start-up itself. Ray prints warnings once there are four times this many actors.
    "worker_maximum_startup_concurrency": 1000,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # Bookkeeping for a dashboard that is not there:
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
}
_OBJECT_STORE_BYTES = 80 << 20  # about the least that Ray accepts; a study stores nothing there
_LONGEST_TEMP_DIR = 20  # Ray's socket names take the rest of the 103 bytes that a socket's path may have


class HeadUnreachable(InputError):
    """The cluster's head may answer later."""


def quiet_ray() -> Any:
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


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in quiet_ray().nodes() if node["Alive"]]


@contextmanager
def ray_session() -> Iterator[None]:
    """Use the caller's Ray if one is running. Otherwise start a private one, and end it afterwards."""
    if quiet_ray().is_initialized():
        yield
        return
    token = secrets.token_hex()  # keeps this machine's other users out
    with running_node(LOOPBACK, token, forking=FORKS) as node, joined_session(node.address, token, LOOPBACK):
        yield


@contextmanager
def joined_session(head: str, token: str | None, host: str | None = None) -> Iterator[None]:
    """Drive a cluster from its node on this machine. `head` is "auto" or an address. Starts no process."""
    ray = quiet_ray()
    from ray._private import worker

    with ExitStack() as cleanup:
        cleanup.enter_context(_unwinding_on_sigterm())
        # Despite log_to_driver, Ray prints a paragraph about each process that dies. The engine tells of it.
        cleanup.callback(setattr, worker, "_worker_logs_enabled", worker._worker_logs_enabled)
        worker._worker_logs_enabled = False
        cleanup.callback(_forget_token)
        cleanup.callback(ray.shutdown)
        with _reaching(head), _starting(token):
            ray.init(head, _node_ip_address=host, log_to_driver=False, logging_level=logging.CRITICAL)
        yield


@contextmanager
def running_node(
    host: str, token: str, head: str | None = None, forking: bool = False, **options: Any
) -> Iterator[Any]:
    """A cluster's head at `host`, or a node that joins `head`. It ends with its processes and its files."""
    quiet_ray()
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    logging.getLogger("ray").setLevel(logging.CRITICAL)

    class QuietNode(Node):
        def start_api_server(self, **_: Any) -> None:
            """Even with the dashboard and usage statistics off, this process would probe and report."""

    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TEMP_DIR and os.name == "posix":
        parent = "/tmp"
    with (
        _unwinding_on_sigterm(),
        tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True) as folder,
        ExitStack() as cleanup,
    ):
        # A second guard: the metadata probe runs only when this file is missing from the home folder.
        write_file(Path(folder, "ray_bootstrap_config.yaml"), b"{}", durable=False)
        home = {
            "HOME": folder,
            "USERPROFILE": folder,
            "PYTHONUSERBASE": site.getuserbase(),
            REAL_HOME: os.path.expanduser("~"),  # noqa: PTH111 - Path.home() raises if there is none
        }
        parameters = RayParams(
            node_ip_address=host,
            gcs_address=head,
            _system_config=None if head else dict(_LEAN),
            include_dashboard=False,
            include_log_monitor=False,  # type: ignore[arg-type]
            no_monitor=True,  # the autoscaler
            temp_dir=folder,
            num_cpus=available_cores(),
            num_gpus=0,
            resources={"TPU": 0},  # finding one leads to another metadata probe
            object_store_memory=_OBJECT_STORE_BYTES,
            worker_path=forkserver.__file__ if forking else None,
            **options,
        )
        node = None
        try:
            with _reaching(head), _starting(token):
                if forking:
                    home |= _start_forkserver(folder, cleanup)
                with _environment(home):
                    node = QuietNode(parameters, head=not head, shutdown_at_exit=False)
            yield node
        finally:
            _stop(folder, node, graceful=bool(head))
            _forget_token()


def _start_forkserver(folder: str, cleanup: ExitStack) -> dict[str, str]:
    """Returns the variables by which Ray's workers find it."""
    address = f"{folder}/forkserver"
    code = f"import sys; sys.path[:] = sys.argv[3:]; import {forkserver.__name__} as f; f.serve()"
    with socket.create_server(address, family=socket.AF_UNIX) as listener:  # type: ignore[arg-type]
        server = subprocess.Popen(
            [sys.executable, "-c", code, str(listener.fileno()), folder, *sys.path],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    cleanup.enter_context(server)
    return {forkserver.ADDRESS: address, forkserver.WORKER: "ray._private.workers.default_worker"}


@contextmanager
def _reaching(head: str | None) -> Iterator[None]:
    """Names the cause of a failure to start or join. Ray alone would try a closed port for minutes."""
    if head and head != "auto":
        host, _, port = head.rpartition(":")
        try:
            socket.create_connection((host, int(port)), timeout=5).close()
        except OSError as error:
            raise HeadUnreachable(
                f"The cluster's head at {head} cannot be reached: {error.strerror or error}. Check the "
                "address and the firewall, and that the head is running."
            ) from None
    try:
        with _environment({"RAY_gcs_server_port_wait_time_s": "2"} if head else {}):  # in fact, attempts
            yield
    except Exception as error:  # Ray raises plain ones
        said = f"{error!r} {error.__context__!r}"
        if head and "AuthenticationError" in said:
            raise InputError(
                f"The cluster's head at {head} did not accept this machine's token, or there is none. Copy "
                "the token file from the head."
            ) from None
        if "Version mismatch" in str(error):
            raise InputError(f"{error}Install the same Python and Ray on every node.") from None
        if "connect to GCS" in said:
            raise HeadUnreachable(
                f"Something listens at {head}, but does not answer as a Ray cluster's head. Give the port "
                "that nodes join, which is usually 6379."
            ) from None
        raise OSError(f"Ray could not start. Check the firewall and the load.\n{error}") from error


@contextmanager
def _starting(token: str | None) -> Iterator[None]:
    """The environment for Ray's start. Without `token`, Ray looks for one in its usual places."""
    secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token or ""}
    if not token:  # Ray's own default depends on its release
        found = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()
        mode = "token" if found or Path("~/.ray/auth_token").expanduser().exists() else "disabled"
        secret = {"RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", mode)}
    with _environment(_QUIET | secret):
        _forget_token()
        yield


def _forget_token() -> None:
    """Ray remembers its access token, and whether to use one, from one session to the next."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()
    Config.initialize("")


def _stop(folder: str, node: Any, graceful: bool) -> None:
    """Ray's own shutdown does not wait for workers, and misses everything if start-up was interrupted."""
    started = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):
                if not graceful:
                    child.suspend()  # so that it starts no other meanwhile
                started += [child, *child.children(recursive=True)]
    try:
        if node and graceful:  # it then tells the head that it is leaving
            node.kill_all_processes(check_alive=False, allow_graceful=True)
    finally:
        for process in started:
            with suppress(psutil.Error):
                process.kill()
    deadline = time.monotonic() + 30
    for process in started:  # a killed process lives on until it is next given a core
        with suppress(psutil.Error):
            while process.is_running() and process.status() != "zombie" and time.monotonic() < deadline:
                time.sleep(0.002)
    if node:
        node.kill_all_processes(check_alive=False)  # which reaps them


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Also puts the caller's handler back, which Ray replaces."""
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            before = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
            cleanup.callback(signal.signal, signal.SIGTERM, before)
            if before == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))
        yield


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
