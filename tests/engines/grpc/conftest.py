import pytest

from federated.engines.grpc import agent, engine
from tests.engines.grpc.network import Members


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(agent, "FIRST_PAUSE_SECONDS", 0.005)
    monkeypatch.setattr(agent, "LONGEST_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(agent, "RECONSIDER_SECONDS", 0.02)
    monkeypatch.setattr(agent, "STOP_SECONDS", 0.02)
    monkeypatch.setattr(engine, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(engine, "GRACE_SECONDS", 0.3)


@pytest.fixture
def one():
    return Members("a")


@pytest.fixture
def two():
    return Members("ab")
