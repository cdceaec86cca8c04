"""The layout of a study's results, whatever the classifier. docs/scores.md describes the fields."""

from typing import Any

from federated.coordinator.cohorts import Cohorts
from federated.outcomes.outcome import Figures
from federated.validation.coordinator.scores import Scored
from federated.validation.scores import binomial_p

_NEARLY_ALL = 0.75  # of the features; stability cannot exceed 1 less the share that is selected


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
    results = {
        "cohort": cohorts.overall(),
        "interval_method": "score",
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
    return meaningful(results)


def selects_nearly_all(n_selected: int, n_features: int) -> bool:
    """Then any two fits agree, and how often a feature is selected says nothing of it."""
    return n_selected > _NEARLY_ALL * n_features


def meaningful(results: dict[str, Any]) -> dict[str, Any]:
    """With None for each figure that this study leaves without a meaning."""
    model, search, cohort = results["model"], results["search"], results["cohort"]
    n_selected = len(model.get("selected", ()))
    has_stability = n_selected and not selects_nearly_all(n_selected, cohort["features"])

    def kept(figures: Figures) -> Figures:
        if "stability" in figures and not has_stability:
            return figures | {"stability": None}
        if figures.get("binomial_p") is not None:
            majority = round(figures["baseline"]["accuracy"] * figures["subjects"])
            if binomial_p(majority, figures["subjects"]) <= 0.05:  # a test that guessing passes is none
                return figures | {"binomial_p": None}
        return figures

    def parts(of: Figures) -> Figures:
        return of | {
            key: kept(of[key]) for key in ("cross_validation", "held_out", "leave_site_out") if of.get(key)
        }

    if search and search.get("on_edge"):
        moot = {("lam", "least")} if n_selected == cohort["features"] else set()  # it can select no more
        on_edge = {
            name: end
            for name, end in search["on_edge"].items()
            if (name, end) not in moot and (name != "mu" or cohort["sites"] > 1)
        }
        search = search | {"on_edge": on_edge}
    return parts(results) | {"sites": list(map(parts, results["sites"])), "search": search}
