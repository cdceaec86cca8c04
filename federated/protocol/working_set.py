"""The working set and the step sizes, as they travel."""

import numpy as np

from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import pack, unpack
from federated.protocol.solver_pb2 import Metric

ALL_EDGES = slice(None)
_LEVELS_PER_DOUBLING = 4
_MULTIPLES = np.exp2(np.arange(256) / _LEVELS_PER_DOUBLING)


def encode_edges(chosen: np.ndarray, into: Array) -> None:
    pack(np.packbits(chosen), into)


def decode_edges(message: Array, n_edges: int) -> np.ndarray | slice:
    chosen = np.unpackbits(unpack(message), count=n_edges).view(bool)
    return ALL_EDGES if chosen.all() else np.flatnonzero(chosen)


def encode_steps(steps: np.ndarray, edges: np.ndarray | slice, into: Metric) -> None:
    """Rounds the steps, and gives every edge outside the working set the least."""
    into.floor = float(steps.min())
    levels = np.rint(_LEVELS_PER_DOUBLING * np.log2(steps[edges] / into.floor))
    pack(np.minimum(levels, 255).astype(np.uint8), into.levels)


def decode_steps(
    message: Metric, edges: np.ndarray | slice, n_edges: int, real: type[np.floating]
) -> np.ndarray:
    steps = np.full(n_edges, message.floor, real)
    steps[edges] = (message.floor * _MULTIPLES).astype(real).take(unpack(message.levels))
    return steps
