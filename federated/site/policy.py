"""What a site lets out, and which requests it serves."""

from dataclasses import dataclass

from federated.coordinator.plan import Plan
from federated.maths.model import Model
from federated.protocol.envelope_pb2 import Request


@dataclass(frozen=True)
class Approved:
    """The one study that a site serves: a linear model with its plan, or the Gaussian process."""

    model: Model | None = None
    plan: Plan | None = None
    gp: bool = False


@dataclass(frozen=True)
class Policy:
    """What the site's owner allows. The defaults are a consortium's."""

    min_count: int = 5  # the smallest cohort, scored set and ROC bin
    site_figures: bool = False  # its own counts and scores
    weights: bool = False
    plain_sums: bool = False  # sums that are linear in its rows: pooled, shared and learnt features
    leave_out: bool = False  # sums over all sites but one
    small_counts: bool = False  # in its own figures; for simulation, where one owner holds every site
    approved: Approved | None = None  # None serves any study

    def check(self, request: Request) -> None:
        """Raises an InputError unless the site serves this request."""
