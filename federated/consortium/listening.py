"""The coordinator's port, which `federated consortium listen` keeps open and lends to each study in turn."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from federated import __version__
from federated.consortium.authority import Authority
from federated.consortium.certificates import out_of_date
from federated.consortium.desk import Desk
from federated.consortium.status import showing_port
from federated.engines.grpc import Credentials, GrpcEngine, Hello
from federated.errors import InputError
from federated.storage.files import make_folder
from federated.storage.locks import exclusive, is_in_use

log = logging.getLogger("federated")

POLL_SECONDS = 0.1
_LOOK_SECONDS = 2.0  # for a lock that `is_in_use` may hold for an instant
_STEP_ASIDE_SECONDS = 300.0
_IDLE = Hello(b"", b"", __version__, is_idle=True)


def engine_at(
    authority: Authority,
    address: str,
    sites: Mapping[str, bytes] | None = None,
    hello: Hello = _IDLE,
    patience: float = 0,
    check: Callable[[], None] = lambda: None,
) -> GrpcEngine:
    """With the desk. Without `sites`, it runs no study."""
    own = Credentials(authority.roster().authority, authority.certificate(), authority.key())
    # No site could connect, and TLS would not say why.
    if problem := out_of_date(own.certificate):
        raise InputError(
            f"The coordinator's certificate {problem}. Check the clock, then run "
            "`federated consortium renew`."
        )
    for name, certificate in (sites or {}).items():
        if problem := out_of_date(certificate):
            raise InputError(
                f"The certificate of site {name!r} {problem}. Check the clock, then run "
                f"`federated consortium renew` for {name}."
            )
    return GrpcEngine(address, own, sites or {}, hello, patience, check, Desk(authority))


@contextmanager
def port_for_study(authority: Authority, address: str) -> Iterator[None]:
    """Waits for a listener to step aside."""
    with (
        _only("study", authority, address),
        exclusive(_lock("port", authority, address), _STEP_ASIDE_SECONDS),
    ):
        yield


def listen(
    authority: Authority, address: str, engine: Callable[[], GrpcEngine], stop: threading.Event
) -> None:
    """Until `stop` is set. `engine` is called again after each study, and for a renewed certificate."""
    authority.roster()  # which refuses any other folder, before a lock is put there
    with _only("listener", authority, address):
        study, port = (_lock(name, authority, address) for name in ("study", "port"))
        while not stop.is_set():
            if is_in_use(study):
                log.info("A study has the port, and answers the sites until it ends.")
                while is_in_use(study) and not stop.wait(POLL_SECONDS):
                    pass
                continue
            certificate = authority.certificate()
            with ExitStack() as stack:
                try:
                    stack.enter_context(exclusive(port))
                except InputError:  # a study was quicker
                    continue
                stack.enter_context(showing_port(authority, started := stack.enter_context(engine())))
                log.info("Listening on port %d. End with Ctrl-C.", started.port)
                while not (stop.wait(POLL_SECONDS) or is_in_use(study)):
                    if authority.certificate() != certificate:
                        break


@contextmanager
def _only(what: str, authority: Authority, address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(_lock(what, authority, address), _LOOK_SECONDS))
        except InputError:
            raise InputError(
                f"Another {what} of {authority.folder} has {address}. Wait for it to end, or stop it."
            ) from None
        yield


def _lock(name: str, authority: Authority, address: str) -> Path:
    make_folder(folder := authority.folder / "locks" / f"{name}-{address.rpartition(':')[2]}")
    return folder
