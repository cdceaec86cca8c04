"""A fitted Gaussian process, and its predictions.

A prediction is a decision z, with Φ(z) the probability of the label +1. That could round to 1; z does not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri, ndtri_exp

from federated.analyses.gp.inference.covariance import covariance, variances
from federated.analyses.gp.inference.gaussian import Approximation, Gaussian, Matrix, Vector
from federated.analyses.gp.inference.geometry import Geometry, Pairs

_ROWS = 512  # predicted at a time: every draw passes over them while they are in the cache
_KEPT_BYTES = 1 << 28  # of whiteners, between blocks of rows


@dataclass(frozen=True)
class Posterior:
    """An equal mixture of Gaussian posteriors, a row of each array for each.

    Laplace and EP give one. A sampler's draw is one whose terms are so precise that they fix f.
    """

    geometry: Geometry
    hyperparameters: Matrix
    precisions: Matrix
    weights: Matrix

    @classmethod
    def of(cls, geometry: Geometry, hyperparameters: Vector, fit: Approximation) -> "Posterior":
        return cls(geometry, hyperparameters[None], fit.gaussian.precisions[None], fit.weights[None])

    def decisions(self, rows: np.ndarray) -> Vector:
        blocks = (self.geometry.pairs(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS))
        return np.concatenate([np.zeros(0), *(_mix(self._decisions_by_draw(pairs)) for pairs in blocks)])

    def left_out_decisions(self, labels: Vector) -> Vector:
        """Each training subject's decision from the others alone, without fitting again.

        A draw was made knowing the subject's label, so its weight is one over that label's probability.
        """
        cavities = [g.cavities(weights) for g, weights in zip(self._gaussians(0), self.weights, strict=True)]
        z = labels * np.array([means / np.sqrt(1 + spreads) for means, spreads in cavities])
        return labels * (
            z[0] if len(z) == 1 else _finite(ndtri_exp(np.log(len(z)) - logsumexp(-log_ndtr(z), axis=0)))
        )

    def _decisions_by_draw(self, pairs: Pairs) -> Matrix:
        means, explained, prior = np.empty((3, len(self.weights), len(pairs.own)))
        for draw, whitener in enumerate(self._whiteners()):
            values = self.hyperparameters[draw]
            cross = covariance(pairs, values)
            means[draw], prior[draw] = cross @ self.weights[draw], variances(pairs, values)
            white = blas.dtrmm(1.0, whitener, cross.T, lower=True, overwrite_b=True).T
            explained[draw] = np.vecdot(white, white)
        return means / np.sqrt(1 + np.maximum(prior - explained, 0))

    def _whiteners(self) -> Iterator[Matrix]:
        yield from self._kept_whiteners
        yield from (gaussian.whitener() for gaussian in self._gaussians(len(self._kept_whiteners)))

    @cached_property
    def _kept_whiteners(self) -> Sequence[Matrix]:
        room = _KEPT_BYTES // (8 * self.weights.shape[1] ** 2)
        return [gaussian.whitener() for gaussian in self._gaussians(0, room)]

    def _gaussians(self, start: int, stop: int | None = None) -> Iterator[Gaussian]:
        for hyperparameters, precisions in zip(
            self.hyperparameters[start:stop], self.precisions[start:stop], strict=True
        ):
            yield Gaussian(covariance(self._training_pairs, hyperparameters), precisions)

    @cached_property
    def _training_pairs(self) -> Pairs:
        return self.geometry.pairs()


def _mix(decisions: Matrix) -> Vector:
    """The decision whose probability is the mean of theirs, found from the smaller tail."""
    if len(decisions) == 1:
        return decisions[0]
    side = np.where(decisions.sum(axis=0) > 0, -1, 1)
    return side * _finite(ndtri(ndtr(side * decisions).mean(axis=0)))


def _finite(decisions: Vector) -> Vector:
    return decisions.clip(-38, 38)  # where a probability underflows
