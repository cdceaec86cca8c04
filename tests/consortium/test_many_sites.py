"""A whole consortium's life, by the commands of the guides, with each party on a machine of its own.

.ci/run also runs this with FEDERATED_SITES=20.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest

from federated import run_study
from tests.consortium.chaos import AGENT
from tests.consortium.deployment import FINGERPRINT, HUB, READY, edit, wait_for
from tests.consortium.forks import KILLED, ForkedDeployment, repeatable_noise
from tests.consortium.test_machines import assert_same_model
from tests.namespaces import network
from tests.proxies import LOGIN, PASSWORD, web_proxy

NAMES = tuple(f"site{number:02}" for number in range(int(os.environ.get("FEDERATED_SITES", "4"))))
PROXIED, LEAVER = NAMES[1], NAMES[-1]
KNOWN_TO_PROXY = "coordinator.test"


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """Sites that have approved both studies, and the proxy's log. One can reach nothing but the proxy."""
    with ExitStack() as stack:
        machines = stack.enter_context(network(HUB, "proxy", *NAMES))
        consortium = stack.enter_context(ForkedDeployment(tmp_path_factory.mktemp("many"), NAMES, machines))
        consortium.lay_out()
        machines[PROXIED].reach_only(proxy := machines["proxy"])
        (hosts := consortium / "hosts").write_text(f"{consortium.host} {KNOWN_TO_PROXY}\n")
        with_hosts = [*proxy.prefix, "sh", "-c", f'mount --bind {hosts} /etc/hosts && exec "$@"', "sh"]
        log = stack.enter_context(web_proxy(consortium.root, proxy.address, 3128, 7443, with_hosts))

        shutil.copy(READY / "study.toml", consortium / HUB / "private.toml")
        edit(consortium / HUB / "study.toml", "0.0625, 0.03125, 0.015625", "0.06, 0.03")
        consortium.run(HUB, f"consortium init consortium --host {consortium.host} --host {KNOWN_TO_PROXY}")
        consortium.invite(*(name for name in NAMES if name != PROXIED))
        consortium.invite(PROXIED, flags=f"--address {KNOWN_TO_PROXY}:7443")
        for study in ("private", "study"):
            consortium.run(HUB, f"consortium propose {study}.toml")
        consortium.start(HUB, consortium.listen)

        joins = {name: f"site join {name}.invitation" for name in NAMES}
        joins[PROXIED] += " subjects.csv matrices --case case --control control"
        joins[PROXIED] += f" --proxy http://{proxy.address}:3128 --proxy-login login"
        (consortium / PROXIED / "login").write_bytes(LOGIN)
        for drafted in ("site.toml", "nodes.csv"):
            (consortium / PROXIED / drafted).unlink()
        (consortium / PROXIED / "state").symlink_to(f"{PROXIED}-state")
        consortium.at_once(joins)

        shown = consortium.at_once(dict.fromkeys(NAMES, "site approve site.toml"))
        (agreed,) = {tuple(re.findall(FINGERPRINT, text)) for text in shown.values()}  # the group call
        flags = " ".join(f"--fingerprint {each}" for each in agreed)
        consortium.at_once(dict.fromkeys(NAMES, f"site approve site.toml {flags}"))
        yield consortium, log


def test_the_proxy_is_the_only_way_out_for_one_site(joined):
    consortium, log = joined
    dial = f"import socket; socket.create_connection(('{consortium.host}', 7443))"
    direct = subprocess.run(
        [*consortium.machines[PROXIED].prefix, sys.executable, "-c", dial], capture_output=True
    )
    assert b"Network is unreachable" in direct.stderr
    checked = consortium.at_once({PROXIED: "site preflight site.toml"})[PROXIED]
    assert "through the proxy" in checked and "The site is ready" in checked
    assert "is not connected" in consortium.at_once({PROXIED: "site status site.toml"})[PROXIED]
    assert f"CONNECT {KNOWN_TO_PROXY}:7443" in log()


def test_a_private_study_and_then_a_multitask_one_that_a_site_leaves(joined):
    consortium, _ = joined
    # Before any site would have to compile the kernels.
    expected_private = private_in_process(consortium)
    consortium.names = rest = NAMES[:-1]
    expected = consortium.model_in_process(consortium.all_simulated_data())

    agents = {name: consortium.start(name, AGENT) for name in NAMES}
    consortium.at_once({HUB: "fit private.toml --out private"})
    results, weights = consortium.model("private")
    assert len(results["sites"]) == len(NAMES) and expected_private.any()
    np.testing.assert_allclose(weights[:, :-1], np.tile(expected_private, (len(rest), 1)), atol=1e-6)

    agents[LEAVER].kill()
    leaver, fit = consortium.start(LEAVER, AGENT, answers=40), consortium.start(HUB, "fit study.toml")
    wait_for(lambda: leaver.poll() == KILLED or fit.poll() is not None)
    assert fit.poll() is None and '"solver"' in (consortium / LEAVER / "state/audit.log").read_text()
    consortium.run(HUB, f"consortium revoke consortium {LEAVER}")
    consortium.at_once(dict.fromkeys(rest, f"site drop site.toml {LEAVER}"))
    assert fit.wait() == 0, consortium.log(HUB)
    found = consortium.model("results")
    assert tuple(site["name"] for site in found[0]["sites"]) == rest
    assert_same_model(found, expected, 1e-3)
    print("The largest difference of a weight:", np.abs(found[1] - expected[1]).max())

    assert all(agents[name].poll() is None for name in rest)
    stored = [
        *consortium.root.glob("*.log"),
        *(consortium / HUB).rglob("*"),
        *(consortium / PROXIED).rglob("*"),
    ]
    assert [path.name for path in stored if path.is_file() and PASSWORD.encode() in path.read_bytes()] == [
        "login"
    ]


def private_in_process(consortium):
    text = (consortium / HUB / "private.toml").read_text()
    text = re.sub(r"\[consortium\].*?\n\n", lambda _: consortium.all_simulated_data(), text, flags=re.DOTALL)
    (path := consortium / HUB / "private-in-process.toml").write_text(text)
    with patch("federated.analyses.private.site.with_noise", repeatable_noise):
        return np.array(
            run_study(path, consortium / "private-in-process", engine="local")["result"]["weights"]
        )
