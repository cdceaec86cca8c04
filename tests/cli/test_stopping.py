import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, signal, sys, time
from federated.cli.groups import run_until_stopped

signal.signal(signal.SIGINT, signal.default_int_handler)
run_until_stopped()
try:
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(getattr(signal, sys.argv[1])))()
    time.sleep(60)
except (SystemExit, KeyboardInterrupt) as stop:
    print(type(stop).__name__)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="There, a signal ends the process at once.")
@pytest.mark.parametrize(("name", "raised"), [("SIGTERM", "SystemExit"), ("SIGINT", "KeyboardInterrupt")])
def test_a_signal_inside_a_callback_still_stops_a_service(name, raised):
    ended = subprocess.run([sys.executable, "-c", PROGRAM, name], capture_output=True, text=True)
    assert (ended.stdout.strip(), ended.stderr) == (raised, "")
