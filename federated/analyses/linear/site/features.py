"""Products with a site's feature matrix X, for many problems in one pass over it."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.kernels import products

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_WORTH_THREADS = 200_000  # entries of X; below this, threads cost more than they gain


class Features:
    def __init__(self, values: np.ndarray, threads: int) -> None:
        self._given = np.ascontiguousarray(values)
        self.subjects, self.edges = values.shape
        threads = threads if values.size > _WORTH_THREADS else 1
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._spans = [(self.edges * i // threads, self.edges * (i + 1) // threads) for i in range(threads)]
        self.row_spans = [
            slice(self.subjects * i // threads, self.subjects * (i + 1) // threads) for i in range(threads)
        ]

    @cached_property
    def squares(self) -> np.ndarray:
        """Each subject's sum of squared features."""
        return np.vecdot(self._given, self._given).astype(np.float64)

    @cached_property
    def sums(self) -> np.ndarray:
        """Each subject's sum of features, X1."""
        return (self._given @ np.ones(self.edges, self._given.dtype)).astype(np.float64)

    @cached_property
    def _single(self) -> NDArray[np.float32]:
        return self._given.astype(np.float32, copy=False)

    def matrix(self, real: type[np.floating]) -> np.ndarray:
        """X as given, or rounded where the arithmetic is float32 anyway."""
        return self._single if real is np.float32 else self._given

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """Xv for each row v, in the precision of `vectors`."""
        if not (vectors[0, 0] or vectors.any()):  # as every fit begins
            return np.zeros((len(vectors), self.subjects))
        matrix = self.matrix(vectors.dtype.type)
        return np.sum(self.each(lambda span: products.forward(matrix, vectors, *span), self._spans), axis=0)

    def combine(self, coefficients: np.ndarray, out: np.ndarray) -> None:
        """Xᵀa for each row a, in the precision of `out`."""
        matrix, coefficients = self.matrix(out.dtype.type), coefficients.astype(out.dtype)
        self.each(lambda span: products.backward(matrix, coefficients, out, *span), self._spans)

    def each(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Map on the site's threads."""
        return list(self._pool.map(work, items) if self._pool else map(work, items))
