import shutil

import pytest

from tests.consortium.deployment import Deployment


@pytest.fixture(scope="session")
def _enrolled(tmp_path_factory):
    return Deployment(tmp_path_factory.mktemp("enrolled")).lay_out().enrol()


@pytest.fixture
def enrolled(_enrolled, tmp_path):
    """Three sites that have accepted the roster, and approved nothing."""
    shutil.copytree(_enrolled.root, tmp_path, dirs_exist_ok=True)
    with Deployment(tmp_path) as deployment:
        deployment.port = _enrolled.port
        yield deployment
