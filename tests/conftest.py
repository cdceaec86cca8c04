import compileall
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from federated.hardware import available_cores

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
# The longest files start first. While one worker compiles the kernels, the others run tests that need none.
FIRST = ("tests/engines/ray/", "tests/engines/", "tests/data/", "tests/consortium/", "tests/analyses/")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config) -> int:
    """The whole suite runs in parallel, with a spare worker since some tests wait. A selection does not."""
    if config.args_source == config.ArgsSource.ARGS or config.option.keyword:
        return 0
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or idle threads spin on the other workers' cores
    if sys.dont_write_bytecode:  # every process that a test starts would compile the package again
        compileall.compile_dir(ROOT / "federated", quiet=2)
    return min(available_cores() + 1, 8)


def pytest_collection_modifyitems(items) -> None:
    items.sort(key=lambda item: [not item.nodeid.startswith(folder) for folder in FIRST])


@pytest.fixture(scope="module", autouse=True)
def _earlier_objects_are_frozen() -> None:
    """Spares the garbage collector all that has been imported and compiled so far."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of real data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("The real data are not in ../shared/data.")
    return SHARED


@pytest.fixture
def own_weights(monkeypatch) -> None:
    """A pooled estimator otherwise fetches one site's weights and copies them, so its rows cannot differ."""
    from federated.estimators import training

    request = training.WeightsRequest
    monkeypatch.setattr(training, "WeightsRequest", lambda only_from: request())


@pytest.fixture(scope="module")
def running_ray() -> Iterator[None]:
    """One quietly started Ray for a module's tests, since each start takes seconds."""
    from federated.engines.ray.session import ray_session

    with ray_session():
        yield


@pytest.fixture(autouse=True)
def _every_report_is_whole(caplog) -> Iterator[None]:
    """A study only logs a report that fails, so any test that runs one would otherwise miss it."""
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "federated.report"]
