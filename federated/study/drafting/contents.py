"""What a sample of the subjects' files proves about them, for drafting a study."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from federated.atlas import Atlas
from federated.atlas.images import is_dense, is_image
from federated.data.connectomes import matrices, orientation, regions
from federated.data.readers.arrays import Array, read_array
from federated.errors import SubjectError
from federated.settings.data import DataSettings, Kind

_MIN_VOLUMES = DataSettings.model_fields["min_volumes"].default
_NEAR_ONE = 0.9
_NEARLY_DEFINITE = -0.05  # the least eigenvalue that rounding and averaging leave in correlations


@dataclass(frozen=True)
class Contents:
    kind: Kind | None  # None if they are matrices whose values could be of several kinds
    arrays: dict[Path, Array] = field(default_factory=dict)
    dense: bool = False  # CIFTI, if they are images

    def question(self, atlas: Atlas | None) -> str:
        """What the user has to state, if anything."""
        if self.kind is None:
            return (
                'The matrices do not show what their values are. Set kind = "correlation" or "fisher_z", '
                'or "matrix" for anything else, such as counts or z statistics.'
            )
        if self.dense and (atlas is None or atlas.grayordinates is None):
            return "The scans are dense CIFTI. Set atlas to a .dlabel.nii file."
        if self.kind == "timeseries" and not orientation.usual(self.arrays, atlas, _MIN_VOLUMES).axis:
            return orientation.QUESTION
        return ""

    def fit(self, atlas: Atlas) -> int:
        """2 if the atlas has the files' names or labels, 1 if only its size agrees, and otherwise 0."""
        if self.kind == "nifti":
            return int(self.dense == (atlas.grayordinates is not None))
        if self.kind == "features":
            return 0
        lying = orientation.Orientation(None, atlas, _MIN_VOLUMES, lambda: self.arrays)
        fits = []
        for path, array in self.arrays.items():
            try:
                if self.kind == "timeseries":
                    upright = lying.upright(array, path)[0]
                    values, namings = upright.values, upright.headers
                else:
                    values, namings = matrices.square(array, path)
            except SubjectError:
                fits.append((0, 0))
            else:
                fits.append((regions.agreement(namings, values.shape[1], atlas), values.shape[1]))
        is_whole = any(count == atlas.n_regions for _, count in fits)
        return sorted(fits)[len(fits) // 2][0] if is_whole else 0


def look_inside(paths: Sequence[Path]) -> Contents:
    if is_image(paths[0]):
        return Contents("nifti", dense=is_dense(paths[0]))
    arrays = orientation.sample(paths, read_array) or {paths[0]: read_array(paths[0])}  # which says why not
    if all(min(array.values.shape) == 1 for array in arrays.values()):
        return Contents("features")
    found = []
    for path, array in arrays.items():
        with suppress(SubjectError):
            found.append(matrices.off_diagonal(matrices.square(array, path)[0], path))
    if all(array.kind for array in arrays.values()):
        return Contents(next(iter(arrays.values())).kind, arrays)
    if 2 * len(found) > len(arrays):
        return Contents(_kind_of_matrices(found), arrays)
    shapes = [array.values.shape for array in arrays.values()]
    all_square = len(shapes) > 1 and all(rows == columns for rows, columns in shapes)
    is_series = not all_square or any(array.regions_in for array in arrays.values())
    return Contents("timeseries" if is_series else None, arrays)


def _kind_of_matrices(found: list[tuple[matrices.Matrix, matrices.Matrix]]) -> Kind | None:
    """Each is its values off the diagonal, and what is known of the diagonal."""

    def most(votes: list[bool]) -> bool:
        return 2 * sum(votes) > len(votes)  # `check` names the odd ones

    can_be_r = most([not matrices.not_correlations(values, known) for values, known in found])
    can_be_z = most([not matrices.not_fisher_z(values, known) for values, known in found])
    largest = max(np.abs(values).max() for values, _ in found)
    if not can_be_r and not can_be_z:
        return "matrix"
    if can_be_r and most([known.size > 0 and np.allclose(known, 1, atol=0.01) for _, known in found]):
        return "correlation"
    if can_be_z and most([bool(np.isinf(known).any()) for _, known in found]):
        return "fisher_z"
    # Otherwise only the values tell: no signals can have a matrix of correlations with a negative eigenvalue.
    beyond_r = largest > 1.002 or most([known.size > 0 and known.min() > 2 for _, known in found])
    if can_be_z and beyond_r and most([_is_possible(np.tanh(values)) for values, _ in found]):
        return "fisher_z"
    if can_be_r and largest > _NEAR_ONE and most([_is_possible(values) for values, _ in found]):
        return "correlation"
    return None


def _is_possible(correlations: matrices.Matrix) -> bool:
    return bool(np.linalg.eigvalsh(correlations)[0] + 1 > _NEARLY_DEFINITE)
