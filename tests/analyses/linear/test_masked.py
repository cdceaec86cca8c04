"""The rounding that masking adds leaves the certificate valid."""

import numpy as np
import pytest

from federated.analyses.linear.objective.model import COUPLINGS
from federated.protocol import fixed_point
from tests.analyses.linear.studies import assert_certified, changed, fit, study
from tests.reference import PENALTIES

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def some_go_as_words(monkeypatch):
    rounded, to_words = [], fixed_point.to_words
    monkeypatch.setattr(fixed_point, "to_words", lambda *args: rounded.append(to_words(*args)))
    yield
    assert rounded


@pytest.mark.parametrize(
    ("penalty", "coupling"), [("graphnet", "multitask"), ("fused_lasso", "pooled"), ("elastic_net", "shared")]
)
def test_fits_with_large_arrays_are_certified(penalty, coupling):
    data = study(regions=33, subjects=45)
    model = fit(data, masked=True, penalty=penalty, coupling=coupling, lam=2**-6, gamma=2**-9)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    assert_certified(data, model)


@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize(
    ("penalty", "tol", "units"),
    [*((penalty, 1e-3, 1) for penalty in PENALTIES), ("graphnet", 1e-6, 1), ("elastic_net", 1e-3, 100)],
)
def test_every_model_is_certified_when_its_edges_go_as_words(penalty, tol, units, coupling, monkeypatch):
    monkeypatch.setattr(fixed_point, "SMALL", 50)  # the study has 66 edges
    data = study()
    data = changed(data, X=data.X * np.geomspace(1 / units, units, data.X.shape[1]))
    assert_certified(
        data, fit(data, masked=True, penalty=penalty, coupling=coupling, lam=2**-6, gamma=2**-9, tol=tol)
    )


@pytest.mark.parametrize("penalty", PENALTIES)
def test_sixteen_bit_words_keep_a_loose_fit_certified(penalty, monkeypatch):
    monkeypatch.setattr(fixed_point, "SMALL", 10)
    types, large_array = set(), fixed_point.large_array
    monkeypatch.setattr(fixed_point, "large_array", lambda *a: types.add(a[0].dtype.name) or large_array(*a))
    assert_certified(study(), fit(study(), masked=True, penalty=penalty, lam=2**-6, gamma=2**-9, tol=1e-2))
    assert "int16" in types


@pytest.mark.parametrize("loss", ["squared_hinge", "huberized_hinge", "logistic"])
def test_the_other_losses_are_certified_too(loss, monkeypatch):
    monkeypatch.setattr(fixed_point, "SMALL", 50)
    settings = {"penalty": "graphnet", "coupling": "shared", "lam": 2**-6, "gamma": 2**-9, "mu": 0.5}
    assert_certified(study(), fit(study(), masked=True, loss=loss, **settings))
