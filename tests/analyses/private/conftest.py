import numpy as np
import pytest

from federated.analyses.private import site


@pytest.fixture
def seeded_noise(monkeypatch):
    """For tests of what is done with the noise, which must not fail by chance."""
    rng = np.random.default_rng(0)

    def with_noise(term, deviation):
        return term + np.rint(deviation * rng.standard_normal(len(term))).astype(np.int64)

    monkeypatch.setattr(site, "with_noise", with_noise)
    monkeypatch.setattr("federated.engines.local._NUMBERS_WORTH_THREADS", np.inf)
