"""Every engine behind one interface, and the process of a site under Ray."""

import re
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil

from federated.engines.simulated import ENGINES
from federated.site.site import Site
from federated.threads import blas
from tests.engines.grpc.network import Members, connected


@contextmanager
def over_grpc(sites):
    studies = {site.name: lambda _, site=site: nullcontext(Site(site).answer) for site in sites}
    # One BLAS thread, as under a real agent. More would change the last digits of a sum.
    with blas().limit(limits=1), connected(Members(studies), studies) as engine:
        yield engine


EVERY_ENGINE = ENGINES | {"grpc": over_grpc}


def process_of(engine, k):
    own = engine.remotes[k]._channel._socket
    ends = own.getpeername(), own.getsockname()
    return psutil.Process(next(c.pid for c in psutil.net_connections("tcp4") if (c.laddr, c.raddr) == ends))


def found_in_memory(process, needles):
    """Which of the needles are in the memory that one of this test's processes has written to."""
    found = set()
    regions = re.findall(
        r"^(\w+)-(\w+) rw.*?^Rss: +(\d+)", Path(f"/proc/{process.pid}/smaps").read_text(), re.M | re.S
    )
    with Path(f"/proc/{process.pid}/mem").open("rb", buffering=0) as memory:
        for start, end, resident in regions:
            with suppress(OSError):
                memory.seek(int(start, 16))
                content = memory.read(int(end, 16) - int(start, 16)) if int(resident) else b""
                found |= {needle for needle in needles if needle in content}
    return found
