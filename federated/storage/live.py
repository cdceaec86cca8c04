"""What a running process shows of itself in a folder. Another can tell that from what a dead one left."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from federated.errors import InputError
from federated.storage.files import make_folder, write_file
from federated.storage.formats import open_record
from federated.storage.locks import exclusive, is_in_use

FORMAT = 1
_FILE = "state.json"
LOOK_SECONDS = 0.5  # between looks for a change
BEAT_SECONDS = 10.0  # between writes when nothing changes
SILENT_SECONDS = 60.0  # after which a process that holds the lock counts as frozen


class Shown(NamedTuple):
    state: Any
    time: float  # when it was written
    is_running: bool

    @property
    def is_current(self) -> bool:
        return self.is_running and time.time() - self.time < SILENT_SECONDS


@contextmanager
def showing(folder: Path, state: Callable[[], Any]) -> Iterator[None]:
    """A thread keeps `state()` on disk. No fault in that, such as a full disk, reaches the caller."""
    stop = threading.Event()
    thread = threading.Thread(target=_show, args=(folder, state, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _show(folder: Path, state: Callable[[], Any], stop: threading.Event) -> None:
    written, at, is_held, is_last = None, -BEAT_SECONDS, False, False
    with ExitStack() as stack:
        while not is_last:
            is_last = stop.is_set()
            with suppress(InputError, OSError):
                if not is_held:
                    make_folder(folder)
                    if not is_in_use(folder):  # or the last holder's state would pass for this one's
                        (folder / _FILE).unlink(missing_ok=True)
                    stack.enter_context(exclusive(folder, wait=0.1))
                    is_held = True
                if (now := state()) != written or is_last or time.monotonic() - at >= BEAT_SECONDS:
                    content = json.dumps({"format": FORMAT, "time": time.time(), "state": now})
                    write_file(folder / _FILE, content.encode(), durable=False)
                    written, at = now, time.monotonic()
            stop.wait(LOOK_SECONDS)


def shown_in(folder: Path) -> Shown | None:
    """None if nothing is there that can be read."""
    if not (folder / _FILE).exists():
        return None
    with suppress(InputError, OSError):
        is_running = is_in_use(folder)  # first, so that an ended process's state is its last
        with open_record(folder / _FILE, FORMAT, 1 << 24, "", "") as content:
            return Shown(content["state"], float(content["time"]), is_running)
    return None
