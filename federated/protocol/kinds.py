"""Which operation a request is for, and the words in which messages are counted."""

from typing import Any

import numpy as np

from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Call, Request

READY, MEAN_SOLVER = "ready", "mean_solver"
MASKED_SUM, UNMASKED_SUM, KEYS = "masked sum", "unmasked sum", "keys"
RELEASE, WITHHELD, FAILURE = "release", "withheld", "failure"


def call(operation: str, **arrays: np.ndarray) -> Request:
    """A request for an operation from outside the package, which has no message of its own."""
    return Request(call=Call(operation=operation, arrays={name: pack(a) for name, a in arrays.items()}))


def kind_of(request: Request) -> str:
    """The name of the request's field, unless that field's answers can be of two different outputs."""
    if request.HasField("call") and "." in request.call.operation:
        return request.call.operation[:100]
    if request.solver.plain_sums:
        return MEAN_SOLVER
    return READY if request.preparation.HasField("begin") else request.WhichOneof("kind") or ""


def argument_of(request: Request) -> Any:
    if request.HasField("call"):
        return {name: unpack(array) for name, array in request.call.arrays.items()}
    return getattr(request, request.WhichOneof("kind") or "")
