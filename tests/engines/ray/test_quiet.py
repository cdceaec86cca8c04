"""Every address that Ray's processes use, as strace sees it on a machine with no route out.

Run this with each release of Ray before pyproject.toml admits it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.namespaces import network

ROOT = Path(__file__).resolve().parents[3]
DRIVER = """
import socket, sys, time
from federated.engines.ray.engine import ray_engine
from tests.cohorts import cohort, setups

socket.socket().connect_ex((sys.argv[1], 9))  # which shows that the trace can see an outward address
with ray_engine(setups([cohort(0, 9, 9), cohort(1, 9, 9)])) as engine:
    assert all(engine.exchange(b""))
    time.sleep(float(sys.argv[2]))
    print("ran", flush=True)
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_ray_binds_and_dials_only_loopback_and_looks_up_no_name(tmp_path):
    loud = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | loud
    trace = ["strace", "-f", "--seccomp-bpf", "-s0", "-o", tmp_path / "trace"]
    calls = "-etrace=bind,connect,sendto,sendmsg,sendmmsg"
    with network("laptop") as machines:
        laptop = machines["laptop"]
        driver = [sys.executable, "-c", DRIVER, laptop.address, os.environ.get("QUIET_SECONDS", "0")]
        # Not its exit status: strace itself may fail at the end, when a stopped process is killed.
        command = [*laptop.prefix, *trace, calls, *driver]
        assert subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE).stdout == b"ran\n"
    used = set(re.findall(r'port=htons\((\d+)\)[^"]*"([^"]+)"', (tmp_path / "trace").read_text()))
    assert len(used) > 5
    outward = {(port, host) for port, host in used if host not in ("127.0.0.1", "::ffff:127.0.0.1", "::1")}
    assert outward == {("9", laptop.address)}
    assert all(port != "53" for port, _ in used)
