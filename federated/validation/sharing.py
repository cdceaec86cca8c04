"""Coarse figures, from which no small count can be worked out. docs/privacy/protocol.md gives the rules."""

from typing import Any

from federated.results.fields import Estimate, Performance, Subgroup

STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


def rounded(count: int, least: int) -> int:
    return (count + least) // (2 * least) * 2 * least


def shareable_performance(whole: Performance, sizes: list[int], least: int, is_rounded: bool) -> Performance:
    """`sizes` are those of the scored subjects' classes, as they are shown."""
    groups = [_subgroup(group, least) for group in whole["subgroups"]]
    shared = whole | {"subgroups": [group for group in groups if group]}
    if not is_rounded:
        return shared
    subjects, fewest = max(sum(sizes) - least, 1), max(min(sizes) - 2 * least, 1)
    if "rates" in whole:
        # With sensitivity and specificity, a predictive value tells the share of cases.
        shared["rates"] = {
            key: _coarse(rate, least / subjects if "predictive" in key and fewest >= 10 else 1 / fewest)
            for key, rate in whole["rates"].items()
        }
    if found := whole.get("calibration"):
        shared["calibration"] = found | {
            "brier": _coarse(found["brier"], min(1 / subjects, STEPS[-1])),
            "brier_of_sites": in_steps(found["brier_of_sites"], least / subjects),
        }
    if together := whole.get("with_covariates"):
        shared["with_covariates"] = {key: _decimals(each, 3) for key, each in together.items()}
    return shared


def _subgroup(group: Subgroup, least: int) -> Subgroup | None:
    """Always rounded: the total less the subgroups, or less Table 1, can be a few subjects."""
    subjects = rounded(group["subjects"], least)
    shared = group | {"subjects": subjects, "score": _decimals(group["score"], 2)}
    if "cases" not in group:
        return shared
    if min(group["cases"], group["subjects"] - group["cases"]) < 2 * least:
        return None
    cases = rounded(group["cases"], least)
    return shared | {
        "cases": cases,
        "sensitivity": _coarse(group["sensitivity"], 1 / max(cases - least, 2 * least)),
        "specificity": _coarse(group["specificity"], 1 / max(subjects - cases - 2 * least, 2 * least)),
    }


def _decimals(estimate: Estimate, digits: int) -> Any:
    return {key: value and round(value, digits) for key, value in estimate.items()}  # type: ignore[call-overload]


def _coarse(estimate: Estimate, finest: float) -> Any:
    """Of too few subjects, nothing is left."""
    return {key: in_steps(value, finest) if finest <= STEPS[-1] else None for key, value in estimate.items()}


def in_steps(value: Any, finest: float) -> Any:
    """A share of n subjects, in steps of at least 1/n, can take any value whatever n is."""
    if isinstance(value, list):
        return [in_steps(item, finest) for item in value]
    if value is None:
        return None
    step = next((step for step in STEPS if step >= finest), STEPS[-1])
    near = round(value / step) * step
    return round(min(max(near, step), 1 - step) if 0 < value < 1 else near, 3)  # only perfect is 1
