"""The model written out plainly, for tests to compare with."""

import numpy as np
from scipy.special import ndtr
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

from federated.analyses.gp.inference.geometry import Geometry


def problem(seed, subjects=30, features=4, modalities=1):
    """Rows with means and scales of their own, labels of ±1, and each column's modality."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(subjects, features))
    labels = np.where(rows[:, 0] + np.cos(2 * rows[:, -1]) + rng.normal(size=subjects) / 2 > 0, 1.0, -1.0)
    return (
        (rows + rng.normal(size=features)) * rng.uniform(0.1, 10, features),
        labels,
        np.arange(features) % modalities,
    )


def pairs_of(rows):
    return Geometry(rows, np.zeros(rows.shape[1], dtype=np.intp)).pairs()


def kernel_matrix(values, training, left=None, right=None, modality_of=0):
    """By scikit-learn's kernels."""
    constant, linear, matern, *lengths = values
    kernel = (
        ConstantKernel(constant)
        + linear * DotProduct(0)
        + matern * Matern(np.array(lengths)[modality_of], nu=2.5)
    )
    scale = training.std(axis=0, ddof=1)
    return kernel(*((training if rows is None else rows) / scale for rows in (left, right)))


def by_quadrature(matrix, labels, points=40):
    """p(labels), and the probability that the subject after them is a case, by Gauss–Hermite's rule."""
    n = len(labels)
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    grid = np.indices((points,) * n).reshape(n, -1)
    factor = np.linalg.cholesky(matrix + 1e-10 * np.eye(len(matrix)))
    latent = factor[:, :n] @ nodes[grid]
    mass = (weights[grid] / weights.sum() * ndtr(labels[:, None] * latent[:n])).prod(axis=0)
    return mass.sum(), mass @ ndtr(latent[n] / np.sqrt(1 + factor[n, n] ** 2)) / mass.sum()
