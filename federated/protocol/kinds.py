"""The words in which the coordinator and a site's audit log both count messages."""

from federated.protocol.envelope_pb2 import Request

READY = "ready"
MASKED_SUM, PLAIN_SUM, KEYS = "masked sum", "plain sum", "keys"
RELEASE, WITHHELD, FAILURE = "release", "withheld", "failure"


def kind_of(request: Request) -> str:
    """The start of a preparation is answered with no number, and is no sum for learnt features."""
    return READY if request.preparation.HasField("begin") else request.WhichOneof("kind") or ""
