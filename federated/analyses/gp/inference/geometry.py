"""All that the covariance needs of the features: inner products and distances, in standard deviations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError

_COLUMNS = 2048  # scaled at a time, so that connectomes are never copied whole
_FLAT = 1e-12  # a deviation this small beside the mean is rounding
_LARGEST = 1e100


@dataclass(frozen=True)
class Pairs:
    """Some subjects against the training subjects."""

    inner: NDArray[np.float64]  # subjects × training subjects
    squares: NDArray[np.float64]  # of distances: modalities × subjects × training subjects
    own: NDArray[np.float64]  # each subject's inner product with itself

    def median_distances(self) -> NDArray[np.float64]:
        """For each modality, between training subjects who differ in it; 1 if none do."""
        apart = (squares[np.tri(len(squares), k=-1, dtype=bool) & (squares > 0)] for squares in self.squares)
        return np.sqrt([np.median(squares) if squares.size else 1.0 for squares in apart])


class Geometry:
    """Features are divided by their training standard deviation, and those that have none are ignored."""

    def __init__(self, rows: NDArray[np.floating], modality_of: NDArray[np.intp]) -> None:
        self.rows, self.modality_of = rows, modality_of
        self.n_modalities = int(modality_of.max()) + 1
        self._mean, self._factor = np.zeros((2, rows.shape[1]))
        for _, columns in self._blocks():
            values = _block(rows, columns)
            self._mean[columns] = mean = values.mean(axis=0)
            values -= mean
            deviation = np.sqrt(np.einsum("ij,ij->j", values, values) / max(len(rows) - 1, 1))
            _check_size(deviation)
            self._factor[columns] = 1 / np.where(deviation > _FLAT * np.abs(mean), deviation, np.inf)

    def pairs(self, others: NDArray[np.floating] | None = None) -> Pairs:
        """Left out, `others` are the training rows themselves."""
        shape = (len(self.rows if others is None else others), len(self.rows))
        inner, squares = np.zeros(shape), np.zeros((self.n_modalities, *shape))
        # Products of centred rows, since distances would drown in a large mean; `inner` gets the mean back.
        norms = [np.zeros((self.n_modalities, size)) for size in shape]
        along_mean = [np.zeros(size) for size in shape]
        for modality, columns in self._blocks():
            right = self._centred(self.rows, columns)
            left = right if others is None else self._centred(others, columns)
            mean = self._mean[columns] * self._factor[columns]
            for side, values in enumerate((left, right)):
                norms[side][modality] += np.einsum("ij,ij->i", values, values)
                along_mean[side] += values @ mean + mean @ mean / 2
            _check_size(norms[0])
            squares[modality] += left @ right.T
        for products, left_norms, right_norms in zip(squares, *norms, strict=True):
            inner += products
            total = np.add.outer(left_norms, right_norms)
            products *= -2
            products += total
            total *= _FLAT
            products[products < total] = 0  # the same subject twice
        inner += np.add.outer(*along_mean)
        return Pairs(inner, squares, norms[0].sum(axis=0) + 2 * along_mean[0])

    def _blocks(self) -> Iterator[tuple[int, NDArray[np.intp]]]:
        for modality in range(self.n_modalities):
            columns = np.flatnonzero(self.modality_of == modality)
            for start in range(0, len(columns), _COLUMNS):
                yield modality, columns[start : start + _COLUMNS]

    def _centred(self, rows: NDArray[np.floating], columns: NDArray[np.intp]) -> NDArray[np.float64]:
        values = _block(rows, columns)
        values -= self._mean[columns]
        values *= self._factor[columns]
        return values


def _block(rows: NDArray[np.floating], columns: NDArray[np.intp]) -> NDArray[np.float64]:
    is_run = columns[-1] - columns[0] == len(columns) - 1  # a slice copies far faster
    return np.array(
        rows[:, columns[0] : columns[-1] + 1] if is_run else rows[:, columns], np.float64, order="C"
    )


def _check_size(values: NDArray[np.float64]) -> None:
    if not (values < _LARGEST).all():
        raise InputError("A feature is too large to compute with. Look for a code that stands for 'missing'.")
