"""The size of the features over all sites, which sets the solver's units. It uses no labels."""

from dataclasses import dataclass, replace

import numpy as np

from federated.analyses.linear.messages import Survey, Total, can_reduce
from federated.errors import InputError
from federated.protocol.arrays import pack
from federated.protocol.solver_pb2 import Setup, SolverRequest

_EXTREME = 1e10  # beyond this size of the features, squares of the iterates leave float32's range
_OFFSET = 12.0  # the mean square over the variance within sites, beyond which offsets stall the quick steps
_WIDE = 7.0  # times a narrow column's spread, beyond which the sites are slow to agree on a pooled model
_MANY_WILD = 5  # so many wild values make a column wide, and their sum is no one subject's
_FEW_WIDE = 16  # with more such columns, steps that follow their spreads do a pooled model no good
_LOSS_STEPS = 2e8  # bytes, for what a whole batch keeps about the subjects of all sites
_MATRICES = 1.6e7  # entries, of each matrix that a batch keeps under transpose reduction


@dataclass(frozen=True)
class Scale:
    n_edges: int
    mean_square: float  # about `mean`, if there is one; of uneven features, a typical column's variance
    mean: np.ndarray | None
    spreads: np.ndarray | None = None  # of uneven features: each column's, over a typical column's
    usual_spreads: np.ndarray | None = None  # the same without wild values, for a pooled model
    gram: np.ndarray | None = None  # AᵀA, for transpose reduction
    within_sites: float = 0.0  # of even features: their mean variance about their own site's mean
    level: float = 0.0  # their variance within sites along the direction in which they all rise together
    small_folds: bool = False  # at some site, which therefore sends no gradients


def set_up(total: Total, setup: Setup, n_edges: int) -> tuple[dict[int, int], Scale]:
    """Returns the number of subjects in each split too.

    Marks `setup` if the features are uneven, and lowers its batch size to what every site has memory for.
    """
    counts, scalars, features, short = total(SolverRequest(setup=setup))
    setup.batch_size -= int(np.count_nonzero(short))
    subjects, survey = dict(zip(setup.splits, counts.tolist(), strict=True)), Survey(*scalars.tolist())
    per_subject = 4 * min(
        n_edges, 3 * survey.subjects / setup.n_sites
    )  # bytes of a Gram matrix or its factor
    setup.batch_size = max(1, min(setup.batch_size, int(_LOSS_STEPS / (survey.subjects * per_subject))))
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
        return subjects, Scale(
            n_edges,
            mean_square,
            mean,
            within_sites=survey.scatter / (survey.subjects * n_edges),
            level=survey.level_scatter / survey.subjects,
            small_folds=survey.small_folds > 0,
        )
    setup.uneven, setup.batch_size = True, (setup.batch_size + 1) // 2  # float64 takes twice the memory
    squares, *more = total(SolverRequest(setup=setup))
    typical = float(np.median(squares[squares > 0])) if squares.any() else mean_square * survey.subjects
    scale = Scale(n_edges, typical / survey.subjects, None, _spreads(squares, typical))
    if more:
        scale = _pooled_scale(total, setup, scale, survey.subjects, more)
    return subjects, scale


def _spreads(squares: np.ndarray, typical: float) -> np.ndarray:
    return np.sqrt(np.where(squares > 0, squares / typical, 1))


def _pooled_scale(total: Total, setup: Setup, scale: Scale, subjects: float, sums: list[np.ndarray]) -> Scale:
    assert scale.spreads is not None
    spreads, (squares, wild, features, (site_means, wild_rows)) = scale.spreads, sums
    usual = np.where(wild < _MANY_WILD, _spreads(squares, scale.mean_square * subjects), spreads)
    origin = features / subjects * setup.fit_intercept
    scale = replace(scale, mean=origin if setup.fit_intercept else None)
    has_offsets = site_means - subjects * origin @ origin > (_OFFSET - 1) * squares.sum()
    wide = _WIDE * np.quantile(usual, 0.25)
    is_hard = has_offsets or usual.max() > wide or wild_rows or not setup.fit_intercept
    if is_hard and can_reduce(setup, scale.n_edges):
        return replace(scale, gram=_reduce(total, setup, origin, usual * scale.mean_square**0.5))
    scale = replace(scale, mean=features / subjects)
    if np.count_nonzero(usual > wide) > _FEW_WIDE:
        return replace(scale, mean_square=scale.mean_square * float(np.square(usual).mean()), spreads=None)
    # A wild value may end far beyond the margin or on it, so its column's steps suit the two halfway.
    spreads, usual = (np.where(values > wide, values, 1) for values in (np.sqrt(spreads * usual), usual))
    return replace(scale, spreads=spreads, usual_spreads=usual)


def _reduce(total: Total, setup: Setup, origin: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Turn to transpose reduction, and return AᵀA."""
    pack(origin, setup.origin)
    pack(units, setup.units)
    setup.batch_size = max(1, min(setup.batch_size, int(_MATRICES // len(units) ** 2)))
    (gram,), units = total(SolverRequest(setup=setup)), np.append(units, 1)
    return gram * np.outer(units, units)
