"""The same Gaussian process in GPy and in PyMC. Rows are already divided by their standard deviations."""

import time
from collections.abc import Sequence

import GPy
import numpy as np
import pymc
import pytensor.tensor as tensor
from scipy.spatial.distance import pdist
from scipy.special import ndtr

from benchmarks.setting import SEED
from federated.analyses.gp.inference.covariance import JITTER
from federated.analyses.gp.inference.geometry import Pairs
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.gp.inference.posterior import Posterior
from federated.analyses.gp.inference.prior import Prior, optimise

BLOCK = 100  # GPy's distances take rows × subjects × features of memory, so it gets few rows at a time


def gpy_kernel(width: int, values: Sequence[float]) -> GPy.kern.Kern:
    constant, linear, matern, length = values
    return (
        GPy.kern.Bias(width, constant)
        + GPy.kern.Linear(width, linear)
        + GPy.kern.Matern52(width, matern, length)
    )


def gpy_fit(
    rows: np.ndarray, is_case: np.ndarray, inference: str, fixed: Sequence[float] | None
) -> GPy.core.GP:
    """Unless `fixed`, GPy's likelihood and gradient drive our optimiser, so that both seek the same point."""
    methods, width = GPy.inference.latent_function_inference, rows.shape[1]
    method = (
        methods.Laplace()
        if inference == "laplace"
        else methods.EP(ep_mode="alternated" if fixed else "nested")
    )
    prior = None if fixed else GpModel().prior(width, np.median(pdist(rows), keepdims=True))
    kernel = gpy_kernel(width, fixed or prior.hyperparameters(prior.start))
    model = GPy.core.GP(
        rows, 1.0 * is_case[:, None], kernel, GPy.likelihoods.Bernoulli(), inference_method=method
    )

    def evidence(values: np.ndarray) -> tuple[float, np.ndarray]:
        model[:] = values
        return float(model.log_likelihood()), model.gradient * values

    if prior:
        model[:] = prior.hyperparameters(optimise(evidence, prior).logs)
    return model


def gpy_probabilities(posterior: Posterior, rows: np.ndarray, new: np.ndarray) -> tuple[float, np.ndarray]:
    """And first the CPU seconds of predicting. A draw is a regression on its latent values, without noise."""
    seconds, total = 0.0, np.zeros(len(new))
    for values, weights in zip(posterior.hyperparameters, posterior.weights, strict=True):
        kernel = gpy_kernel(rows.shape[1], values)
        noise = JITTER * kernel.Kdiag(rows).mean()
        latent = kernel.K(rows) @ weights + noise * weights
        model = GPy.models.GPRegression(rows, latent[:, None], kernel, noise_var=noise)
        started = time.process_time()
        for start in range(0, len(new), BLOCK):
            means, variances = model.predict_noiseless(new[start : start + BLOCK])
            total[start : start + BLOCK] += ndtr(means / np.sqrt(1 + variances))[:, 0]
        seconds += time.process_time() - started
    return seconds, total / len(posterior.weights)


def pymc_draws(
    pairs: Pairs, labels: np.ndarray, prior: Prior, chains: int, draws: int
) -> tuple[float, float, np.ndarray]:
    """CPU seconds of tuning and of drawing, and the hyperparameters' logarithms.

    NUTS on whitened latent values, with the distances ready made. Numba is the faster back end here.
    """
    with pymc.Model():
        constant, linear, matern = tensor.exp(pymc.Uniform("logs", prior.low[:3], prior.high[:3]))
        length = pymc.HalfStudentT("length", nu=4, sigma=np.exp(prior.units[3]))
        s = np.sqrt(5 * pairs.squares[0]) / length
        matrix = constant + linear * pairs.inner + matern * (1 + s + s * s / 3) * tensor.exp(-s)
        factor = tensor.linalg.cholesky(matrix * (1 + JITTER * np.eye(len(labels))))
        latent = factor @ pymc.Normal("white", shape=len(labels))
        pymc.Potential("labels", pymc.logcdf(pymc.Normal.dist(), labels * latent).sum())
        clock, tune = [], draws // 2
        found = pymc.sample(
            draws,
            tune=tune,
            chains=chains,
            cores=1,
            random_seed=SEED,
            quiet=True,
            compute_convergence_checks=False,
            compile_kwargs={"mode": "NUMBA"},
            callback=lambda **_: clock.append(time.process_time()),
        ).posterior
    tuning, drawing = np.diff(np.reshape(clock, (chains, -1))[:, [0, tune - 1, -1]]).sum(axis=0)
    return tuning, drawing, np.dstack([found["logs"].values, np.log(found["length"].values)])
