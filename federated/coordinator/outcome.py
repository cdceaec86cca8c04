"""The layout of a study's results, whatever the classifier. docs/scores.md describes the fields."""

from typing import Any

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.scores import Figures

Scored = tuple[Figures, dict[str, Figures]]  # over all sites, and at each


def outcome(
    cohorts: Cohorts,
    model: Figures,
    *,
    estimate: Figures | None,
    search: Figures | None,
    confounds: Figures | None,
    cross_validation: Scored | None,
    held_out: Scored | None,
    leave_site_out: Scored | None = None,
    permutation_test: Figures | None = None,
    selection_frequency: Figures | None = None,
) -> dict[str, Any]:
    scored = {"cross_validation": cross_validation, "held_out": held_out, "leave_site_out": leave_site_out}
    return {
        "cohort": cohorts.overall(),
        "estimate": estimate,
        "confounds": confounds,
        "permutation_test": permutation_test,
        **{part: found and found[0] for part, found in scored.items()},
        "sites": [
            {
                "name": name,
                "cohort": own,
                **{part: found and found[1].get(name) for part, found in scored.items()},
            }
            for name, own in cohorts.sites.items()
        ],
        "search": search,
        "model": model,
        "selection_frequency": selection_frequency,
    }
