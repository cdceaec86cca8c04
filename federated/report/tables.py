"""The sites' scores as rows of text, for the terminal and the page."""

from federated.report.wording import PARTS, Results, number

_TITLES = {
    "cross_validation": "Cross-validation",
    "held_out": "Held-out test set",
    "leave_site_out": "Each site, predicted by the mean model of the others",
}


def _is_optimistic(results: Results, part: str) -> bool:
    return part == "cross_validation" and results["estimate"]["method"] == "bias_corrected"


def score_title(results: Results, part: str) -> str:
    if _is_optimistic(results, part):
        return "Cross-validation of the chosen model (optimistic, since these scores chose it)"
    return _TITLES[part]


def short_title(results: Results, part: str) -> str:
    return PARTS[part].capitalize() + " (optimistic)" * _is_optimistic(results, part)


def score_headings(part: str) -> list[str]:
    last = "Stability" if part == "cross_validation" else "Binomial p"
    return ["n", "Cases", "AUC", "Accuracy", "Majority", "Balanced", last]


def score_cells(figures: Results) -> list[str]:
    if "withheld" in figures:
        return ["-"] * 7
    scores = (
        figures["within_site_auc"],
        figures["accuracy"],
        figures["baseline"]["accuracy"],
        figures["balanced_score"],
    )
    p = figures.get("binomial_p")
    last = number(figures.get("stability")) if p is None else f"{p:.2g}"
    return [f"{figures['subjects']:,}", f"{figures['cases']:,}", *map(number, scores), last]


def calls_line(figures: Results) -> str:
    return (
        f"Sensitivity is {number(figures['sensitivity'])} and specificity {number(figures['specificity'])}."
    )


def mixed_line(figures: Results) -> str:
    baseline = figures["baseline"]["auc"]
    alone = "" if baseline is None else f"; knowing only the site gives {number(baseline)}"
    mixed = "not available" if figures["auc"] is None else f"about {figures['auc']:.2f}"
    return f"With sites mixed the AUC is {mixed}{alone}."


def density_lines(figures: Results) -> list[str]:
    """Of a Gaussian process."""
    if (density := figures.get("log_predictive_density")) is None:
        return []
    baseline = figures["baseline"]["log_predictive_density"]
    return [f"Log predictive density {density:.3f}; each site's share of cases gives {baseline:.3f}."]
