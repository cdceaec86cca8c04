"""The paper's augmentation and masking: edges as points of a periodic six-dimensional box."""

import numpy as np
from scipy import fft

from federated.analyses.linear.objective.neighbours import Neighbourhood


class AugmentedLattice:
    def __init__(self, neighbourhood: Neighbourhood) -> None:
        assert neighbourhood.cells is not None
        self.shape = 2 * tuple(neighbourhood.cells.max(axis=0) + 1)
        high, low = (neighbourhood.cells[rank].T for rank in neighbourhood.edge_ranks)
        self._points = np.ravel_multi_index((*high, *low), self.shape)
        real = self.augment(np.ones(len(self._points))) > 0
        mask = np.zeros((6, *self.shape), dtype=bool)
        for axis, (here, ahead) in enumerate(_axis_slices(slice(None, -1), slice(1, None))):
            mask[axis][here] = real[here] & real[ahead]
        self.kept = np.flatnonzero(mask)  # where the diagonal of B is 1
        frequencies = [*map(fft.fftfreq, self.shape[:-1]), fft.rfftfreq(self.shape[-1])]
        self._spectrum = 1 + sum(2 - 2 * np.cos(2 * np.pi * f) for f in np.ix_(*frequencies))

    def augment(self, weights: np.ndarray) -> np.ndarray:
        """Aw."""
        box = np.zeros(self.shape)
        box.flat[self._points] = weights
        return box

    def restrict(self, box: np.ndarray) -> np.ndarray:
        """Aᵀv."""
        return box.take(self._points)

    def differences(self, box: np.ndarray, out: np.ndarray) -> None:
        """C̃v."""
        for slices in (slice(None, -1), slice(1, None)), (slice(-1, None), slice(None, 1)):
            for axis, (here, ahead) in enumerate(_axis_slices(*slices)):
                np.subtract(box[ahead], box[here], out=out[axis][here])

    def divergence(self, field: np.ndarray) -> np.ndarray:
        """C̃ᵀv."""
        box = -field.sum(axis=0)
        for axis, component in enumerate(field):
            box += np.roll(component, 1, axis)
        return box

    def solve(self, box: np.ndarray) -> np.ndarray:
        """(C̃ᵀC̃ + I)⁻¹v, by FFT."""
        transform = fft.rfftn(box)
        transform /= self._spectrum
        return fft.irfftn(transform, self.shape, overwrite_x=True)


def _axis_slices(here: slice, ahead: slice) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    return [((slice(None),) * axis + (here,), (slice(None),) * axis + (ahead,)) for axis in range(6)]
