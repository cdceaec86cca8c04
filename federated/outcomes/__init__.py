"""What a study predicts. A kind of outcome is one file here, its losses, and one entry in OUTCOMES."""

from collections.abc import Mapping
from typing import Any

from federated.outcomes.outcome import Outcome
from federated.outcomes.two_classes import TwoClasses

__all__ = ["OUTCOMES", "Outcome", "TwoClasses", "outcome_of"]

OUTCOMES: dict[str, type[Outcome]] = {kind.name: kind for kind in (TwoClasses,)}


def outcome_of(results: Mapping[str, Any]) -> Outcome:
    """Results that name none are of two classes."""
    return OUTCOMES[results["cohort"].get("outcome", TwoClasses.name)]()
