"""A consortium on this machine: each site a process with its own key, behind a link that may be slow.

The sites' processes import this module, so it imports nothing that a site does not need.
"""

import multiprocessing
import queue
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.objective.model import Model
from federated.consortium import certificates
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.grpc import Credentials, GrpcEngine, Hello, Route, serve
from federated.engines.local import LocalEngine
from federated.engines.scheduling import threads_per_site
from federated.protocol.arrays import unpack
from federated.simulation import simulate
from federated.site.privacy.agreement import Identity
from federated.site.privacy.operation import Operation
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.threads import blas
from federated.validation.plan import Plan

HOST = "127.0.0.1"
HELLO = Hello(study=bytes(32), atlas=b"", version="")


class IdleSite(Site):
    """Does all that a site does with a message, but no mathematics: it adds the array that it is sent."""

    def _operation(self, kind: str) -> Operation:
        operation = super()._operation(kind)
        return (
            replace(operation, answer=lambda _, given: [unpack(given.screening)])
            if kind == "open"
            else operation
        )


@contextmanager
def consortium(
    setups: Sequence[SiteSetup], round_trip: float = 0, kind: type[Site] = Site
) -> Iterator[Federation]:
    """Masked, with every site connected and keeping its audit log. `round_trip` is in seconds."""
    signer, own = certificates.new_key(), certificates.new_key()
    authority = certificates.authority_certificate("benchmark", signer)
    keys = {setup.name: certificates.new_key() for setup in setups}
    roster = {
        name: certificates.site_certificate(certificates.signing_request(name, key), authority, signer)
        for name, key in keys.items()
    }
    public = {name: certificates.public_key(key) for name, key in keys.items()}
    server = Credentials(authority, certificates.coordinator_certificate([HOST], own, authority, signer), own)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        cleanup.enter_context(blas().limit(limits=1))
        engine = cleanup.enter_context(GrpcEngine(f"{HOST}:0", server, roster, HELLO, patience=600))
        port = engine.port
        if round_trip:
            listener = cleanup.enter_context(socket.create_server((HOST, 0)))
            cleanup.enter_context(_process(_relay, listener, port, round_trip / 2))
            port = listener.getsockname()[1]
        for setup in setups:
            name, key = setup.name, keys[setup.name]
            member = replace(setup, identity=Identity(key, public, HELLO.study), audit=folder / name)
            site = (kind, member, threads_per_site(len(setups)))
            cleanup.enter_context(_process(_agent, port, Credentials(authority, roster[name], key), *site))
        federation = Federation(engine, masked=True)
        federation.begin()
        yield federation


def load_kernels(model: Model) -> None:
    """A small search of the same kind, so that no timed one includes loading compiled code."""
    small = simulate(regions=50, sites=2, subjects=40, seed=0)
    like = replace(model, n_features=small.features.shape[1], centres=small.centres)
    setups = site_setups(small.features, small.labels, small.sites, Policy())
    with LocalEngine(setups) as engine:
        federation = Federation(engine)
        train(federation, open_cohorts(federation), like, Plan(lam=(0.01, 0.02), gamma=(0.01,), folds=2))


def site_setups(X: np.ndarray, y: np.ndarray, sites: np.ndarray, policy: Policy) -> list[SiteSetup]:
    setups = []
    for k, site in enumerate(np.unique(sites)):
        rows = np.flatnonzero(sites == site)
        cohort = Cohort(tuple(map(str, rows)), X[rows], np.where(y[rows] > 0, 1, -1).astype(np.int8))
        setups.append(SiteSetup(f"site{k:02}", cohort, policy=policy, secret=bytes([k])))
    return setups


@contextmanager
def _process(work: Callable[..., None], *arguments: object) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _agent(port: int, credentials: Credentials, kind: type[Site], setup: SiteSetup, threads: int) -> None:
    blas().limit(limits=1)
    if approved := setup.policy.approved:
        load_kernels(approved.model)
    serve(
        Route(f"{HOST}:{port}"),
        credentials,
        lambda _: nullcontext(kind(setup, threads).answer),
        threading.Event(),
    )


def _relay(listener: socket.socket, port: int, delay: float) -> None:
    """Holds every byte back by `delay` seconds, and limits nothing else."""

    def carry(source: socket.socket, sink: socket.socket) -> None:
        held: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        threading.Thread(target=release, args=(held, sink), daemon=True).start()
        with suppress(OSError):
            while data := source.recv(1 << 20):
                held.put((time.monotonic() + delay, data))

    def release(held: queue.SimpleQueue, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while True:
                due, data = held.get()
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)

    while True:
        ends = listener.accept()[0], socket.create_connection((HOST, port))
        for route in (ends, ends[::-1]):
            threading.Thread(target=carry, args=route, daemon=True).start()
