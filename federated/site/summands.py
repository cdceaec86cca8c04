"""The arrays that a site adds to a sum, as they leave it."""

from collections.abc import Iterable

import numpy as np

from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Reply
from federated.protocol.masking_pb2 import MaskingRequest
from federated.site.identity import Identity


class Summands:
    def __init__(self, name: str, identity: Identity | None) -> None:
        self._name, self._identity = name, identity

    def handle(self, request: MaskingRequest) -> bytes:
        raise NotImplementedError

    def reply(self, arrays: Iterable[np.ndarray]) -> bytes:
        """A serialised `Reply`. Protobuf reads joined messages as one, and writes small ones far faster."""
        parts = [Reply(summands={}).SerializeToString()]  # no arrays is still an answer
        for values in arrays:
            part = Reply()
            pack(values, part.summands.arrays.add())
            parts.append(part.SerializeToString())
        return b"".join(parts)
