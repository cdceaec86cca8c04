import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from federated.analyses.linear.paper import coordinator as paper
from federated.errors import InputError
from tests.analyses.linear.studies import assert_certified, changed, fit, objective, study
from tests.reference import COUPLINGS, PENALTIES


def algorithm_1(data, penalty, lam, gamma):
    """Every line with explicit matrices: no inversion lemma and no FFT."""
    centres = data.centres
    cells = np.rint((centres - centres.min(axis=0)) / 18).astype(int)
    shape = 2 * tuple(cells.max(axis=0) + 1)
    rank = np.argsort(np.lexsort((-centres[:, 0], centres[:, 1], centres[:, 2])))
    ends = [
        (a, b) if rank[a] > rank[b] else (b, a) for a, b in zip(*np.tril_indices(len(cells), -1), strict=True)
    ]
    points = [np.ravel_multi_index((*cells[a], *cells[b]), shape) for a, b in ends]
    box = np.arange(np.prod(shape)).reshape(shape)
    eye = np.eye(box.size)
    A = eye[:, points]
    C = np.vstack([eye[np.roll(box, -1, axis).ravel()] - eye for axis in range(6)])
    inside = np.concatenate([(np.indices(shape)[axis] < shape[axis] - 1).ravel() for axis in range(6)])
    B = inside & (np.abs(C @ A).sum(axis=1) == 2)
    assert B.sum() == len(data.pairs)
    laplacian_inverse = np.linalg.inv(C.T @ C + eye)

    YX = [(data.X * (2.0 * data.y - 1)[:, None])[data.sites == site] for site in np.unique(data.sites)]
    w, v2, u2 = np.zeros((3, len(YX), len(points)))
    v1, u1 = ([np.zeros(len(rows)) for rows in YX] for _ in range(2))
    v3, u3 = np.zeros((2, len(YX), len(C)))
    v4, u4 = np.zeros((2, len(YX), box.size))
    for rounds in range(1, 401):
        old = w.copy()
        for k, M in enumerate(YX):
            right = M.T @ (v1[k] - u1[k]) + (v2[k] - u2[k]) + A.T @ (v4[k] - u4[k])
            w[k] = np.linalg.solve(M.T @ M + 2 * np.eye(len(points)), right)
            t = C @ v4[k] - u3[k]
            soft = np.sign(t) * np.maximum(np.abs(t) - gamma * B, 0)
            v3[k] = soft if penalty == "fused_lasso" else t / (1 + gamma * B)
            t, tau = M @ w[k] + u1[k], 1 / len(M)
            v1[k] = np.where(t > 1, t, np.where(t >= 1 - tau, 1, t + tau))
            v4[k] = laplacian_inverse @ (C.T @ (v3[k] + u3[k]) + A @ w[k] + u4[k])
        v2 = np.maximum(1 - lam / np.maximum(np.linalg.norm(w + u2, axis=0), 1e-300), 0) * (w + u2)
        for k, M in enumerate(YX):
            u1[k] += M @ w[k] - v1[k]
            u3[k] += v3[k] - C @ v4[k]
            u4[k] += A @ w[k] - v4[k]
        u2 += w - v2
        if old.any() and np.linalg.norm(w - old) <= 5e-3 * np.linalg.norm(old):
            return v2, rounds
    return v2, rounds


@pytest.mark.parametrize("penalty", ["graphnet", "fused_lasso"])
def test_it_is_the_printed_algorithm(penalty):
    data = study()
    weights, rounds = algorithm_1(data, penalty, 2**-6, 2**-8)
    model = fit(data, solver="paper", penalty=penalty, lam=2**-6, gamma=2**-8, fit_intercept=False)
    assert weights.any()
    assert model.n_iter_ == rounds
    np.testing.assert_allclose(model.coef_, weights, atol=1e-9)
    assert_certified(data, model, tol=np.inf)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_left_to_run_it_solves_every_model(penalty, coupling, fit_intercept, monkeypatch):
    monkeypatch.setattr(paper, "STOP", 1e-5)
    data = study(regions=6, sites=2, subjects=30)
    data = changed(data, X=8 * data.X)  # at ρ = 1 it creeps unless the weights are small
    settings = {"penalty": penalty, "coupling": coupling, "fit_intercept": fit_intercept}
    model = fit(data, solver="paper", lam=2**-3, gamma=2**-4, max_iter=20_000, **settings)
    assert model.coef_.any()
    assert model.objective_ == pytest.approx(objective(data, model).optimum(), rel=5e-3)
    assert_certified(data, model, tol=np.inf)


def test_a_site_with_one_class_gets_no_weights():
    data = study()
    model = fit(changed(data, y=np.where(data.sites == "site1", 1, data.y)), solver="paper")
    assert model.coef_[1:].any()
    assert not model.coef_[0].any()
    assert model.intercept_[0] == 1


def test_the_iteration_limit_is_announced():
    with pytest.warns(ConvergenceWarning):
        assert fit(study(), solver="paper", max_iter=3).n_iter_ == 3


@pytest.mark.parametrize(
    "setting", [{"coupling": "shared"}, {"loss": "logistic"}, {"class_weight": "balanced"}]
)
def test_it_refuses_what_the_paper_does_not_have(setting):
    with pytest.raises(InputError, match="The paper has no"):
        fit(study(), solver="paper", **setting)


def test_the_fft_needs_a_lattice():
    with pytest.raises(InputError, match="regular lattice"):
        fit(study("irregular"), solver="paper", penalty="graphnet")
