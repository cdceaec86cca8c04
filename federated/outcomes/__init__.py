"""What a study predicts. A kind of outcome is one file here, its losses, and one entry in OUTCOMES."""

from collections.abc import Mapping
from typing import Any

from federated.errors import InputError
from federated.outcomes.number import Continuous
from federated.outcomes.outcome import Outcome
from federated.outcomes.several_classes import SeveralClasses
from federated.outcomes.two_classes import TwoClasses

__all__ = ["OUTCOMES", "Continuous", "Outcome", "SeveralClasses", "TwoClasses", "outcome_for", "outcome_of"]

OUTCOMES: dict[str, type[Outcome]] = {kind.name: kind for kind in (TwoClasses, Continuous, SeveralClasses)}


def outcome_of(results: Mapping[str, Any]) -> Outcome:
    """Results that name none are of two classes."""
    if (name := results["cohort"].get("outcome", TwoClasses.name)) not in OUTCOMES:
        raise InputError(f"This release does not know the outcome {name!r:.70}. Upgrade federated.")
    return OUTCOMES[name].described_by(results["cohort"])


def outcome_for(loss: str) -> Outcome:
    """The first to which a loss applies."""
    return next((kind for kind in OUTCOMES.values() if loss in kind.losses), TwoClasses)()
