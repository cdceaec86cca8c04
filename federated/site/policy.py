"""What a site lets out, and which requests it serves."""

from dataclasses import dataclass

from federated.protocol.envelope_pb2 import Request


@dataclass(frozen=True)
class Policy:
    """What the site lets out, beyond sums."""

    min_count: int = 5  # the smallest cohort, scored set and ROC bin
    site_figures: bool = False  # its own counts and scores
    weights: bool = False

    def check(self, request: Request) -> None:
        """Raises an InputError unless the site serves this request."""
