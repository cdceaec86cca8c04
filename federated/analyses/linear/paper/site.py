"""A site's lines of Algorithm 1 (Watanabe, Kessler, Scott and Sripada), with ρ = 1.

    w, v2, u2   edges        the weights, their sparse copy and its scaled dual
    v1, u1      subjects     the margins YXw
    v4, u4      box          the augmented weights Aw
    v3, u3      6 × box      their differences C̃v4

The paper has no intercept. Here it is the weight of one more feature, as large as a typical subject's
whole connectome, that no penalty touches.
"""

from functools import lru_cache

import numpy as np
import scipy  # which loads its parts only when they are used

from federated.analyses.linear.messages import StepSums
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.site.context import Context, Part
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import unpack


class PaperUpdates:
    flow = None  # z lives on the padded box, where a certificate cannot use it
    centre = None

    def __init__(self, context: Context, part: Part) -> None:
        self._context, self._part = context, part
        edges = context.features.edges
        self._w, self.weights, self.subgradient = np.zeros((3, edges))  # w, v2, u2
        self._v1, self._u1 = np.zeros((2, len(part.rows)))
        self.intercept = self._intercept_w = self._intercept_u = 0.0
        if part.penalty.spatial:
            self._lattice = _lattice(context.setup.centres.SerializeToString())
            self._v4, self._u4 = np.zeros((2, *self._lattice.shape))
            self._v3, self._u3, self._cv4 = np.zeros((3, 6, *self._lattice.shape))
        self._diagonal = 2 if part.penalty.spatial else 1 + part.gamma
        self._constant = edges * part.mean_square * context.setup.fit_intercept  # that feature, squared
        rows = context.features.matrix(np.float64)[part.rows].astype(np.float64, copy=False)
        self._gram = rows @ rows.T / self._diagonal + self._constant
        self._factor = scipy.linalg.cho_factor(self._gram + np.eye(len(rows)))

    @property
    def multipliers(self) -> np.ndarray:
        return -self._part.targets * self._u1

    def propose(self, x: np.ndarray) -> None:
        """Line 4, less the subjects' part."""
        np.subtract(self.weights, self.subgradient, out=x)
        if self._part.penalty.spatial:
            x += self._lattice.restrict(self._v4 - self._u4)
        x /= self._diagonal
        self._proposal = x.copy()

    def loss_step(self, products: np.ndarray) -> np.ndarray:
        part = self._part
        # Line 4 by the inversion lemma: w is the proposal plus a combination of the subjects.
        offset = self.intercept - self._intercept_u
        coefficients = scipy.linalg.cho_solve(
            self._factor, part.targets * (self._v1 - self._u1) - products - offset
        )
        coefficients *= not part.idle
        self._intercept_w = offset + self._constant * coefficients.sum()
        margins = part.targets * (products + offset + self._gram @ coefficients)
        shifted = margins + self._u1
        self._v1 = shifted + np.clip(1 - shifted, 0, part.shares)  # line 6, the hinge's proximal operator
        self._u1 += margins - self._v1  # line 13
        return coefficients / self._diagonal

    def spatial_step(self, combination: np.ndarray) -> None:
        self._previous, self._w = self._w, self._proposal + combination
        if self._part.penalty.spatial:
            self._smooth()

    def dual_target(self) -> tuple[np.ndarray, StepSums]:
        old, change = self._previous, self._w - self._previous
        intercept_t = (self._intercept_w + self._intercept_u) * self._part.common_intercept
        return self._w + self.subgradient, StepSums(intercept_t, float(change @ change), float(old @ old))

    def update_dual(self, answer: np.ndarray, intercept: float) -> None:
        self.weights = self._part.coupling.weights(self._w + self.subgradient, answer)  # line 10
        self.subgradient += self._w - self.weights  # line 14
        self.intercept = intercept if self._part.common_intercept else self._intercept_w
        self._intercept_u += self._intercept_w - self.intercept

    def _smooth(self) -> None:
        lattice, v3, u3 = self._lattice, self._v3, self._u3
        np.subtract(self._cv4, u3, out=v3)
        self._shrink(v3)  # line 5
        u3 += v3
        self._u4 += lattice.augment(self._w)
        self._v4 = lattice.solve(lattice.divergence(u3) + self._u4)  # line 7
        lattice.differences(self._v4, out=self._cv4)
        u3 -= self._cv4  # line 15
        self._u4 -= self._v4  # line 16

    def _shrink(self, v3: np.ndarray) -> None:
        """The proximal operator of γR, in place, on the differences that the mask keeps."""
        penalty, gamma = self._part.penalty, self._part.gamma
        kept = self._lattice.kept
        values = v3.take(kept)
        if penalty.smooth:
            values /= 1 + gamma
        elif penalty.grouped:
            groups = kept % v3[0].size
            norms = np.sqrt(np.bincount(groups, values**2))[groups]
            values *= 1 - gamma / np.maximum(norms, gamma)
        else:
            values -= np.clip(values, -gamma, gamma)  # equation 3
        v3.put(kept, values)


@lru_cache(maxsize=1)
def _lattice(centres: bytes) -> "AugmentedLattice":
    return AugmentedLattice(Neighbourhood.from_centres(unpack(Array.FromString(centres))))


class AugmentedLattice:
    """The paper's augmentation and masking: edges as points of a periodic six-dimensional box."""

    def __init__(self, neighbourhood: Neighbourhood) -> None:
        assert neighbourhood.points is not None
        self.shape = 2 * tuple(neighbourhood.points.max(axis=0) + 1)
        high, low = (neighbourhood.points[rank].T for rank in neighbourhood.edge_ranks)
        self._points = np.ravel_multi_index((*high, *low), self.shape)
        real = self.augment(np.ones(len(self._points))) > 0
        mask = np.zeros((6, *self.shape), dtype=bool)
        for axis, (here, ahead) in enumerate(_axis_slices(slice(None, -1), slice(1, None))):
            mask[axis][here] = real[here] & real[ahead]
        self.kept = np.flatnonzero(mask)  # where the diagonal of B is 1
        frequencies = [*map(scipy.fft.fftfreq, self.shape[:-1]), scipy.fft.rfftfreq(self.shape[-1])]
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
        transform = scipy.fft.rfftn(box)
        transform /= self._spectrum
        return scipy.fft.irfftn(transform, self.shape, overwrite_x=True)


def _axis_slices(here: slice, ahead: slice) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    return [((slice(None),) * axis + (here,), (slice(None),) * axis + (ahead,)) for axis in range(6)]
