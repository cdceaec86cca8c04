"""What the coordinator and the sites each work out from a `Setup`, and must agree on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from federated.analyses.linear.kernels.differences import gather
from federated.analyses.linear.objective.couplings import COUPLINGS, Coupling
from federated.analyses.linear.objective.losses import ClassWeight
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.compiled import kernel
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import pack, unpack
from federated.protocol.solver_pb2 import Setup, SolverRequest, StepSizes, Task

Total = Callable[[SolverRequest], list[np.ndarray]]  # asks every site and adds up their answers
COMMON_INTERCEPT_STEP = 0.05  # times the sum of the edges' steps and the features' mean square
_SINGLE_PRECISION_TOL = 1e-4  # float32 iterates cannot be relied on to certify a smaller gap
_SHORT_ANSWERS_TOL = 5e-3  # from this gap on, 16 bits are enough for the cross-site step
_TOP_LEVEL = 2**16 - 1
_MOST_SHORT_TOTAL = 32_700  # which leaves masking its margin below 2¹⁵
_MOST_SHORT_TERMS = 20  # sites, beyond which each would have too few of a 16-bit sum's levels
_MOST_REDUCED = 2000


def precision(setup: Setup) -> type[np.floating]:
    """Of the iterates. Certificates are always in float64."""
    if setup.solver == "paper" or setup.uneven or setup.tol < _SINGLE_PRECISION_TOL:
        return np.float64
    return np.float32


def needs_mean(setup: Setup) -> bool:
    """A common intercept absorbs the mean subject of all sites, which spares the solver that direction."""
    return setup.solver != "paper" and setup.fit_intercept and COUPLINGS[setup.coupling].one_model


def refits_weights(setup: Setup) -> bool:
    """Whether each site corrects its weights before they are judged, which it can if they are its own."""
    return setup.uneven and not COUPLINGS[setup.coupling].one_model


def can_reduce(setup: Setup, n_edges: int) -> bool:
    """Whether transpose reduction may be used. Its sums are plain ones, and one has n_edges² entries."""
    return setup.uneven and COUPLINGS[setup.coupling].one_model and n_edges <= _MOST_REDUCED


def coupling_of(setup: Setup, problem: Problem | Task) -> Coupling:
    """The default solver takes the elastic net's ridge in the cross-site step."""
    ridge = 0.0 if PENALTIES[setup.penalty].spatial else problem.gamma
    hyperparameters = map(
        float, (problem.lam, ridge, problem.mu)
    )  # NumPy's floats would widen float32 arrays
    return COUPLINGS[setup.coupling].of(setup.n_sites, *hyperparameters)


def as_task(problem: Problem) -> Task:
    return Task(key=problem.key, lam=problem.lam, gamma=problem.gamma, split=problem.split, mu=problem.mu)


def class_weight(setup: Setup) -> ClassWeight:
    return "balanced" if setup.balanced else tuple(setup.class_weights) or None


class Survey(NamedTuple):
    subjects: float  # who train in any split
    squares: float  # of their features
    scatter: float  # the same about the site's mean
    level_scatter: float  # the part of that along the direction in which all features rise together
    uneven: float  # 1 if some column or row is far larger than the others
    small_folds: float  # 1 if the site sends no gradients, since its splits differ by too few subjects


class StepSums(NamedTuple):
    intercept: float = 0.0  # the pooled intercept's t
    change: float = 0.0  # ‖w − previous w‖², for the paper's stopping rule
    previous: float = 0.0  # ‖previous w‖²


class GapSums(NamedTuple):
    case_mass: float  # Σ α over cases
    control_mass: float
    dual_loss: float  # what the loss adds to the dual objective: Σ α for the hinge
    conjugate: float  # what the smooth penalty takes off it
    pull: float  # and what the pull towards the sites' mean does
    dual_square: float  # mean square of s, the dual of the constraint w = v2


class CertificateSums(NamedTuple):
    loss: float
    penalty: float  # γ R(w), and the pull
    mass: float  # Σ α
    dual_loss: float
    imbalance: float  # Σ yα, which an intercept needs to be zero
    conjugate: float  # ‖z‖²/2γ, for GraphNet
    cut_off: float  # 1 if a squared residual is above the step's ceiling, which voids the bound
    drift: float  # if screened, above 0: the squared most that any other edge's residual has grown


ALL_EDGES = slice(None)
_LEVELS_PER_DOUBLING = 4
_MULTIPLES = np.exp2(np.arange(256) / _LEVELS_PER_DOUBLING)


def encode_edges(chosen: np.ndarray, into: Array) -> None:
    pack(np.packbits(chosen), into)


def decode_edges(message: Array, n_edges: int) -> np.ndarray | slice:
    chosen = np.unpackbits(unpack(message), count=n_edges).view(bool)
    return ALL_EDGES if chosen.all() else np.flatnonzero(chosen)


def sends_short_answers(setup: Setup) -> bool:
    return setup.tol >= _SHORT_ANSWERS_TOL and not (setup.uneven or COUPLINGS[setup.coupling].plain_sums)


def sends_short_squares(setup: Setup) -> bool:
    return sends_short_answers(setup) and setup.n_sites <= _MOST_SHORT_TERMS


def encode_squares(values: np.ndarray, ceiling: float, n_sites: int, upwards: bool = False) -> np.ndarray:
    """As 16-bit levels whose sum over the sites cannot overflow, so that masking needs no wider words."""
    half, real = _MOST_SHORT_TOTAL // n_sites, values.dtype.type
    return _levels(values, real(2 * half / ceiling), real(1.0 if upwards else 0.5), real(half))


def decode_squares(total: np.ndarray, ceiling: float, n_sites: int, real: type[np.floating]) -> np.ndarray:
    half = _MOST_SHORT_TOTAL // n_sites
    return (total + real(n_sites * half)) * real(ceiling / (2 * half))


@kernel
def _levels(values: np.ndarray, scale: np.floating, rounding: np.floating, half: np.floating) -> np.ndarray:
    levels = np.empty(len(values), np.int16)
    for j in range(len(values)):
        levels[j] = np.int32(min(values[j] * values[j] * scale + rounding, half + half)) - np.int32(half)
    return levels


def encode_factors(factors: np.ndarray, steps: np.ndarray) -> bytes:
    """A factor is below its step size. The square root gives the small ones more digits."""
    levels = np.rint(np.sqrt(np.minimum(factors / steps, 1)) * _TOP_LEVEL).astype("<u2")
    selected = levels > 0
    return np.packbits(selected, bitorder="little").tobytes() + levels.compress(selected).tobytes()


def decode_factors(message: bytes, edges: np.ndarray | slice, steps: np.ndarray) -> np.ndarray:
    """For all the edges that have these `steps`, of which `edges` are the working set."""
    chosen = None if isinstance(edges, slice) else edges
    bits = np.frombuffer(message, np.uint8, (len(steps if chosen is None else chosen) + 7) // 8)
    return _factors(bits, np.frombuffer(message, "<u2", offset=len(bits)), chosen, steps)


@kernel
def _factors(bits: np.ndarray, levels: np.ndarray, edges: np.ndarray | None, steps: np.ndarray) -> np.ndarray:
    factors, unit, used = np.zeros_like(steps), steps.dtype.type(1 / _TOP_LEVEL), 0
    count = len(steps) if edges is None else len(edges)
    if edges is None and len(levels) == count:
        for j in range(count):
            factors[j] = (levels[j] * unit) ** 2 * steps[j]
        return factors
    places = np.empty(count + 1, np.uint32)
    for byte in np.flatnonzero(bits):
        for j in range(8 * int(byte), min(8 * int(byte) + 8, count)):
            places[used] = j if edges is None else edges[j]
            used += (bits[byte] >> (j & 7)) & 1
    if used != len(levels):
        raise ValueError("Malformed factors.")
    for i in range(used):
        factors[places[i]] = (levels[i] * unit) ** 2 * steps[places[i]]
    return factors


def encode_steps(steps: np.ndarray, edges: np.ndarray | slice, into: StepSizes) -> None:
    """Rounds the steps, and gives every edge outside the working set the least."""
    into.floor = float(steps.min())
    levels = np.rint(_LEVELS_PER_DOUBLING * np.log2(steps[edges] / into.floor))
    pack(np.minimum(levels, 255).astype(np.uint8), into.levels)


def decode_steps(
    message: StepSizes, edges: np.ndarray | slice, n_edges: int, real: type[np.floating]
) -> np.ndarray:
    levels = unpack(message.levels)
    chosen = gather((message.floor * _MULTIPLES).astype(real), levels.view(np.uint8).ravel())
    if isinstance(edges, slice) and chosen.shape == (n_edges,):
        return chosen
    steps = np.full(n_edges, message.floor, real)
    steps[edges] = chosen
    return steps
