import shutil

import pytest

from tests.consortium.deployment import Deployment


@pytest.fixture(scope="session")
def _enrolled(tmp_path_factory):
    return Deployment(tmp_path_factory.mktemp("enrolled")).lay_out().enrol()


@pytest.fixture
def invited(_enrolled, tmp_path):
    """Three sites that hold their data, their files and their invitations, and a coordinator that listens."""
    shutil.copytree(
        _enrolled.root, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("state", "consortium")
    )
    with Deployment(tmp_path) as deployment:
        deployment.port = _enrolled.port
        with deployment.open_doors().listening():
            yield deployment


@pytest.fixture
def enrolled(_enrolled, tmp_path):
    """Three sites that have accepted the roster, and approved nothing."""
    shutil.copytree(_enrolled.root, tmp_path, dirs_exist_ok=True)
    with Deployment(tmp_path) as deployment:
        deployment.port = _enrolled.port
        yield deployment


@pytest.fixture(autouse=True)
def _agents_draw_no_pages(monkeypatch):
    """Each would take seconds, in a process of its own."""
    monkeypatch.setattr("federated.consortium.courier.draw_apart", lambda *_: [])
