"""Products with a site's feature matrix X, for many problems in one pass over it."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from threading import Lock
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.kernels import products, simd

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_ONE_AT_A_TIME = Lock()
_SPARSE = 0.02  # of the edges
_WORTH_THREADS = 200_000  # entries of X; below this, threads cost more than they gain


class Features:
    def __init__(self, values: np.ndarray, threads: int) -> None:
        self._given = np.ascontiguousarray(values)
        self.subjects, self.edges = values.shape
        threads = threads if values.size > _WORTH_THREADS else 1
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._tables: dict[type, _Table] = {}
        self._spans = [(self.edges * i // threads, self.edges * (i + 1) // threads) for i in range(threads)]
        self.row_spans = [
            slice(self.subjects * i // threads, self.subjects * (i + 1) // threads) for i in range(threads)
        ]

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
        if not (len(vectors) and (vectors[0, 0] or vectors.any())):  # as every fit begins
            return np.zeros((len(vectors), self.subjects))
        matrix = self.matrix(vectors.dtype.type)
        return np.sum(self.each(lambda span: products.forward(matrix, vectors, *span), self._spans), axis=0)

    def combine(self, coefficients: np.ndarray, out: np.ndarray) -> None:
        """Xᵀa for each row a, in the precision of `out`."""
        if not len(out):
            return
        matrix, coefficients = self.matrix(out.dtype.type), coefficients.astype(out.dtype)
        self.each(lambda span: products.backward(matrix, coefficients, out, *span), self._spans)

    def times_exactly(self, vectors: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The same in float64. A vector that is mostly zeros needs no pass over all of X."""
        is_dense = [np.count_nonzero(vector) > _SPARSE * self.edges for vector in vectors]
        of_dense = iter(self.times(np.array(list(compress(vectors, is_dense)))))
        return [
            next(of_dense) if dense else products.sparse_forward(self._given, vector)
            for vector, dense in zip(vectors, is_dense, strict=True)
        ]

    def columns(self, edges: NDArray[np.intp], real: type[np.floating]) -> "Columns":
        with _ONE_AT_A_TIME:
            if real not in self._tables:
                self._tables[real] = _Table(self.matrix(real), real)
        return self._tables[real].columns(edges)

    def each(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Map on the site's threads."""
        return list(self._pool.map(work, items) if self._pool else map(work, items))


@dataclass(frozen=True)
class Columns:
    """Some columns of X: the rows `places` of a table, which has a column for each subject."""

    table: np.ndarray
    places: NDArray[np.intp]

    def times(self, vector: np.ndarray) -> np.ndarray:
        return products.columns_forward(self.table, self.places, vector)

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        return products.columns_backward(self.table, self.places, coefficients)


class _Table:
    """Each column that was ever in a working set, in contiguous memory. The unused rest is never touched."""

    def __init__(self, matrix: np.ndarray, real: type[np.floating]) -> None:
        (subjects, edges), self._matrix, self._lock = matrix.shape, matrix, Lock()
        width = -(-subjects // simd.LINE) * simd.LINE
        self._table = simd.aligned(edges * width, np.empty(0, real)).reshape(edges, width)
        self._places, self._used = np.full(edges, -1), 0

    def columns(self, edges: NDArray[np.intp]) -> Columns:
        with self._lock:
            if len(new := edges[self._places[edges] < 0]):
                first, self._used = self._used, self._used + len(new)
                products.copy_columns(self._matrix, new, self._table[first : self._used])
                self._places[new] = np.arange(first, self._used)
        return Columns(self._table, self._places[edges])
