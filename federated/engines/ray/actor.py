"""What runs in a site's own process, under Ray."""

import os
import pickle
import secrets
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from federated import __version__
from federated.engines.ray.channel import TICK, Address, Channel, listen
from federated.engines.ray.session import REAL_HOME
from federated.errors import InputError
from federated.storage.files import WriteError, open_log
from federated.text import timed
from federated.threads import blas


class SiteActor:
    """Ray would pass on what is printed or raised here, which may name a subject. So neither reaches it."""

    def __init__(self) -> None:
        _print_to(None)
        if home := os.environ.get(REAL_HOME):
            os.environ.update(HOME=home, USERPROFILE=home)

    def release(self) -> str:
        """Every release must have this method, so that any two can tell that they differ."""
        return __version__

    def open(self, host: str, ports: Iterable[int]) -> tuple[Address, bytes] | str:
        """Where to connect and with which secret, or the cause of failure."""
        try:
            self._listener, self._secret = listen(host, ports), secrets.token_bytes()
        except OSError as error:
            return f"It cannot listen for the study: {error.strerror}. Check that its ports are free."
        return self._listener.getsockname(), self._secret

    def load(self, threads: int, sharing: int) -> str | None:
        """Returns the cause of failure, if any. The channel first brings a `Placement.setup`."""
        self._channel = channel = Channel.accept(self._listener, self._secret)
        pickled, setup = b"".join(iter(channel.receive, b"")), None
        try:
            given = pickle.loads(pickled)
            setup = given() if callable(given) else given
            _print_to(setup.log)
            from federated.site.site import Site  # only now, since Numba may look for its cache at home

            blas().limit(limits=1)
            self._site: Site = Site(setup, threads, sharing)
        except InputError as error:
            return str(getattr(error, "cause", error))
        except WriteError as error:
            return str(error) if setup and setup.policy.simulated else error.cause
        except Exception as error:
            _log_traceback()
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            return f"It could not start: {cause}. Check that its folder can be written to, and see its log."
        return None

    def serve(self) -> None:
        """One call for the whole study: an actor that waits for calls wakes a hundred times a second."""
        channel = self._channel
        threading.Thread(target=_heartbeat, args=(channel,), daemon=True).start()
        try:
            with closing(channel), suppress(OSError):
                while True:
                    channel.send(self._site.answer(channel.receive()))
        except Exception:
            _log_traceback()


def _log_traceback() -> None:
    print(timed(traceback.format_exc()), end="", file=sys.stderr, flush=True)


def _heartbeat(channel: Channel) -> None:
    """Tells a busy site from a lost one, and keeps a firewall from forgetting an idle connection."""
    with suppress(OSError):
        while True:
            time.sleep(TICK)
            channel.heartbeat()


def _print_to(log: Path | None) -> None:
    with open_log(log or Path(os.devnull)) as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
