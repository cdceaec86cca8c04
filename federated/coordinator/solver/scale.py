"""The size of the features over all sites, which sets the solver's units. It uses no labels."""

from dataclasses import dataclass

import numpy as np

from federated.coordinator.solver.fit import Total
from federated.errors import InputError
from federated.protocol.solver_pb2 import Setup, SolverRequest
from federated.protocol.solver_setup import needs_mean
from federated.protocol.solver_sums import Survey

_EXTREME = 1e10  # beyond this size of the features, squares of the iterates leave float32's range
_OFFSET = 12.0  # the mean square over the variance within sites, beyond which offsets stall the quick steps


@dataclass(frozen=True)
class Scale:
    n_edges: int
    mean_square: float  # about `mean`, if there is one; of uneven features, a typical column's variance
    mean: np.ndarray | None
    spreads: np.ndarray | None = None  # of uneven features: each column's, over a typical column's


def set_up(total: Total, setup: Setup, n_edges: int) -> tuple[dict[int, int], Scale]:
    """Returns the number of subjects in each split too.

    Marks `setup` if the features are uneven, and lowers its lanes to what every site has memory for.
    """
    counts, scalars, features, short = total(SolverRequest(setup=setup))
    setup.lanes -= np.count_nonzero(short)
    subjects, survey = dict(zip(setup.splits, counts.tolist(), strict=True)), Survey(*scalars.tolist())
    mean_square = survey.squares / (survey.subjects * n_edges) or 1.0
    if not 1 / _EXTREME < mean_square**0.5 < _EXTREME:
        raise InputError(
            f"The features are typically of size {mean_square**0.5:.0e}, and must be between "
            f"{1 / _EXTREME:.0e} and {_EXTREME:.0e}. Look for a missing-value code, or rescale them."
        )
    mean = features / survey.subjects if features.size else None
    if mean is not None:
        mean_square = max(mean_square - float(mean @ mean) / n_edges, 1e-7 * mean_square)  # for rounding
    own_intercepts = setup.fit_intercept and mean is None  # which take up any offset
    has_offsets = (
        not own_intercepts and 0 < _OFFSET * survey.scatter / (survey.subjects * n_edges) < mean_square
    )
    if setup.solver == "paper" or not (survey.uneven or has_offsets):
        return subjects, Scale(n_edges, mean_square, mean)
    setup.uneven, setup.lanes = True, (setup.lanes + 1) // 2  # float64 takes twice the memory
    variances, *pooled = (sums / survey.subjects for sums in total(SolverRequest(setup=setup)))
    typical = float(np.median(variances[variances > 0])) if variances.any() else mean_square
    if pooled:
        return subjects, Scale(
            n_edges, float(variances.mean()) or typical, pooled[0] if needs_mean(setup) else None
        )
    return subjects, Scale(n_edges, typical, None, np.sqrt(np.where(variances > 0, variances / typical, 1)))
