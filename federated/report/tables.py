"""The sites' scores as rows of text, for the terminal and the page."""

from collections.abc import Iterator

from federated.report.wording import PARTS, Results, number, share, total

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


def score_table(results: Results, part: str) -> tuple[list[str], list[list[str]], list[str]]:
    """The headings, a row for each site that is not withheld, and one for all sites."""
    overall = results[part]
    scores = {
        "AUC": "within_site_auc",
        "Accuracy": "accuracy",
        "Majority": "majority",
        "Balanced": "balanced_score",
    }
    if overall.get("stability") is not None:
        scores["Stability"] = "stability"

    def cells(figures: Results) -> list[str]:
        rounded = ("accuracy", "majority", "balanced_score") if figures is overall else ()
        figures = figures | {"majority": figures["baseline"]["accuracy"]}
        return [
            share(results, figures[key], part, "~") if key in rounded else number(figures[key])
            for key in scores.values()
        ]

    rows = [
        [site["name"], f"{own['subjects']:,}", f"{own['cases']:,}", *cells(own)]
        for site in results["sites"]
        if "withheld" not in (own := site[part]) and len(results["sites"]) > 1
    ]
    counts = (total(results, overall[key], part, "~") for key in ("subjects", "cases"))
    return ["Site", "n", "Cases", *scores], rows, ["All sites", *counts, *cells(overall)]


def calls_line(results: Results, part: str) -> str:
    found, cleared = (share(results, results[part][key], part) for key in ("sensitivity", "specificity"))
    return f"Sensitivity is {found} and specificity {cleared}."


def lines_beneath(results: Results, part: str) -> Iterator[str]:
    figures = results[part]
    if figures["sensitivity"] is not None or figures["specificity"] is not None:
        yield calls_line(results, part)
    if figures["auc"] is not None and len(results["sites"]) > 1:
        baseline = figures["baseline"]["auc"]
        alone = (
            f"; knowing only the site gives {baseline:.2f}"
            if baseline
            else ", which knowing the site can inflate"
        )
        yield f"With sites mixed the AUC is about {figures['auc']:.2f}{alone}."


def density_lines(figures: Results) -> list[str]:
    """Of a Gaussian process."""
    if (density := figures.get("log_predictive_density")) is None:
        return []
    baseline = figures["baseline"]["log_predictive_density"]
    return [f"Log predictive density {density:.3f}; each site's share of cases gives {baseline:.3f}."]
