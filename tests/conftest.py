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
