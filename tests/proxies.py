"""A real web proxy for tests: Debian's tinyproxy-bin."""

import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

USER, PASSWORD = "north", "Zq7-open-sesame"
LOGIN = f"{USER}:{PASSWORD}".encode()


@contextmanager
def web_proxy(folder, host, port, allowed_port, prefix=()):
    """It wants LOGIN, and tunnels only to `allowed_port`. Yields a function that returns its log."""
    if not shutil.which("tinyproxy"):
        pytest.skip("This needs tinyproxy.")
    settings, log = folder / "tinyproxy.conf", folder / "tinyproxy.log"
    lines = f"Listen {host}", f"Port {port}", f"ConnectPort {allowed_port}", f"BasicAuth {USER} {PASSWORD}"
    settings.write_text("\n".join([*lines, f'LogFile "{log}"\n']))
    log.write_text("")
    with subprocess.Popen([*prefix, "tinyproxy", "-d", "-c", settings]) as process:
        try:
            while "Accepting connections" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.005)
            yield log.read_text
        finally:
            process.kill()
