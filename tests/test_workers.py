import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from federated import workers
from federated.data.connectomes.scans import Extractor
from federated.errors import SubjectError
from federated.simulation import simulate
from federated.simulation.files import write_study
from tests.site_files import ATLAS, Folder, pearson, series


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 2)
    monkeypatch.setattr(workers, "_WORTH_STARTING", {"fork": 0, "spawn": 0})


def test_scans_and_faults_come_back_in_order_from_new_processes(tmp_path, monkeypatch):
    import grpc  # noqa: F401 - after which a job has to be sent, and not inherited

    folder = Folder(tmp_path)
    paths = [folder.write(f"{i}.txt", series(i)) for i in range(5)] + [folder.write("bad.txt", "words")]
    extractor = Extractor(folder.settings(), ATLAS, paths, tmp_path / "cache")
    *found, failure, worker = workers.on_every_core(
        [*(partial(extractor.attempt, [p]) for p in paths), os.getpid]
    )
    np.testing.assert_allclose(
        [edges for edges, _ in found], [pearson(series(i)) for i in range(5)], atol=1e-6
    )
    assert isinstance(failure, SubjectError) and "bad.txt" in str(failure)
    assert failure.cause and "bad.txt" not in failure.cause
    assert worker != os.getpid()


def test_a_worker_that_dies_is_reported():
    with pytest.raises(OSError, match="was ended"):
        list(workers.on_every_core([partial(time.sleep, 0.001)] * 3 + [partial(os._exit, 1)]))


def test_check_runs_without_the_slow_imports(tmp_path):
    study = write_study(simulate(regions=5, sites=1, subjects=20), tmp_path)
    code = f"import sys, federated.cli as cli; cli.main(['check', {str(study)!r}]); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "No problems" in printed
    assert not {"numba", "scipy.linalg", "scipy.special", "pandas", "matplotlib"} & set(printed.split())
