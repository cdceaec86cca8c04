from collections.abc import Iterator
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of real data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("The real data are not in ../shared/data.")
    return SHARED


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
