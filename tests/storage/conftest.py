import pytest


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes most of a small study's time."""
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
