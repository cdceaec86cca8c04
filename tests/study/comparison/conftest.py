from types import SimpleNamespace

import pytest

from federated import compare_study
from federated.data import loading
from federated.study import comparison as running
from tests.study.comparison.studies import small_study, watch_training


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "draw_safely", lambda *_: None)  # which takes longer than the models
    return small_study(tmp_path / "study")


@pytest.fixture(scope="session")
def whole(tmp_path_factory):
    """All fourteen models, with what was seen while they ran. Tests must not change its files."""
    study, out = small_study(tmp_path_factory.mktemp("study")), tmp_path_factory.mktemp("out")
    reads, steps, load = [], [], loading.load_cohort
    with pytest.MonkeyPatch.context() as patch:
        trained = watch_training(patch)
        patch.setattr(
            loading, "load_cohort", lambda *given, **named: reads.append(given[2]) or load(*given, **named)
        )
        comparison = compare_study(study, out, progress=lambda *step: steps.append(step))
    return SimpleNamespace(
        study=study, out=out, comparison=comparison, trained=trained, reads=reads, steps=steps
    )
