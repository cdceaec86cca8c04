"""The coordinator and each site as a real process, on a machine of its own."""

import os
import re

import numpy as np
import pytest

from tests.consortium.chaos import Chaos
from tests.consortium.deployment import HUB, NAMES, ROOT, edit
from tests.consortium.forks import ForkedDeployment
from tests.namespaces import network

FAULTS = int(os.environ.get("FEDERATED_FAULTS", "3"))
SEED = int(os.environ.get("FEDERATED_SEED", "0"))
_FAULTS_PER_JOINING = 3  # beside those, before each study


def assert_same_model(found, expected, tol):
    (results, weights), (expected_results, expected_weights) = found, expected
    assert np.count_nonzero(expected_weights[:, :-1])
    for key in ("lam", "gamma"):
        assert results["model"][key] == expected_results["model"][key]
    for key in ("within_site_auc", "accuracy"):  # which other folds would change
        assert results["cross_validation"][key] == pytest.approx(
            expected_results["cross_validation"][key], abs=0.01
        )
    assert results["model"]["objective"] == pytest.approx(expected_results["model"]["objective"], rel=tol)
    assert np.linalg.norm(weights - expected_weights) <= np.sqrt(tol) * np.linalg.norm(expected_weights)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Agents that have served one study; its model; and the same study's in one process."""
    with (
        network(HUB, *NAMES) as machines,
        ForkedDeployment(tmp_path_factory.mktemp("m"), NAMES, machines) as deployment,
    ):
        deployment.lay_out()
        # More fits than share a round, so that a fault finds some finished and others not.
        edit(deployment / HUB / "study.toml", "gamma = 0.004", "gamma = [0.03, 0.01, 0.004, 0.001]")
        chaos = Chaos(deployment, SEED)
        chaos.join()
        # First, so that the sites do not each compile the kernels.
        expected = deployment.model_in_process(deployment.all_simulated_data())
        yield chaos, chaos.study("calm"), expected


def test_separate_machines_give_the_in_process_model(running):
    _, found, expected = running
    assert_same_model(found, expected, 1e-3)


def test_kills_and_cuts_change_nothing(running):
    chaos, (calm, weights), _ = running
    resumed = []
    # Where a fault falls depends on the machine, so go on until one has fallen after a finished fit.
    while (left := FAULTS - chaos.faults.total()) > 0 or not any(each["fits_reused"] for each in resumed):
        assert len(resumed) < FAULTS + 10
        chaos.join(_FAULTS_PER_JOINING)
        results, found = chaos.study(f"stormy-{len(resumed)}", left if left > 0 else 3)
        np.testing.assert_array_equal(found, weights)
        assert results["cross_validation"] == calm["cross_validation"]
        resumed.append(results["resumed"])
    print("In joining:", dict(chaos.faults_in_joining), "In studies:", dict(chaos.faults), resumed)
    assert max(each["attempts"] for each in resumed) > 1


@pytest.mark.skipif("FEDERATED_SLOW" not in os.environ, reason="It takes minutes; set FEDERATED_SLOW=1.")
def test_adhd200_on_six_machines(shared, tmp_path):
    names = ("1", "3", "4", "5", "7")
    ready = (ROOT / "sites/adhd200.toml").read_text().replace("../../shared/data", str(shared))
    data = re.search(r"\[data\].*?\n\n", ready, re.DOTALL)[0]
    with network(HUB, *names) as machines, ForkedDeployment(tmp_path, names, machines) as deployment:
        deployment.write_settings(shared / "adhd200/nodes.csv")
        edit(deployment / HUB / "study.toml", '"graphnet"', '"fused_lasso"')
        for path in tmp_path.glob("*/site.toml"):
            edit(path, re.search(r"\[data\].*?\n\n", path.read_text(), re.DOTALL)[0], data)
        chaos = Chaos(deployment, SEED)
        chaos.join()
        expected = deployment.model_in_process(data)
        found = chaos.study("results")
    print("The largest difference of a weight:", np.abs(found[1] - expected[1]).max())
    assert_same_model(found, expected, 1e-3)
