"""The sites' scores as rows of text, for the terminal and the page."""

from collections.abc import Iterator

from federated.report.wording import number, share, total
from federated.results.fields import PARTS, Part, Results, Scores, scored_parts, site_scores

_TITLES = {
    "cross_validation": "Cross-validation",
    "held_out": "Held-out test set",
    "leave_site_out": "Each site, predicted by the mean model of the others",
}


def is_corrected(results: Results) -> bool:
    """Whether cross-validation both chose the model and scored it."""
    return results["estimate"] is not None and results["estimate"]["method"] == "bias_corrected"


def _is_optimistic(results: Results, part: Part) -> bool:
    return part == "cross_validation" and is_corrected(results)


def score_title(results: Results, part: Part) -> str:
    if _is_optimistic(results, part):
        return "Cross-validation of the chosen model (optimistic, since these scores chose it)"
    return _TITLES[part]


def short_title(results: Results, part: Part) -> str:
    return PARTS[part].capitalize() + " (optimistic)" * _is_optimistic(results, part)


def score_table(results: Results, part: Part) -> tuple[list[str], list[list[str]], list[str]]:
    """The headings, a row for each site that is not withheld, and one for all sites."""
    overall = scored_parts(results)[part]
    has_stability = overall.get("stability") is not None

    def row(name: str, scores: Scores, rounded_as: str) -> list[str]:
        shares = scores["accuracy"], scores["baseline"]["accuracy"], scores["balanced_score"]
        return [
            name,
            *(total(results, count, rounded_as, "~") for count in (scores["subjects"], scores["cases"])),
            number(scores["within_site_auc"]),
            *(share(results, value, rounded_as, "~") for value in shares),
            *([number(scores["stability"])] if has_stability else ()),
        ]

    sites = site_scores(results, part) if len(results["sites"]) > 1 else {}
    rows = [row(name, own, "") for name, own in sites.items() if "withheld" not in own]
    headings = [
        "Site",
        "n",
        "Cases",
        "AUC",
        "Accuracy",
        "Majority",
        "Balanced",
        *["Stability"] * has_stability,
    ]
    return headings, rows, row("All sites", overall, part)


def calls_line(results: Results, part: Part) -> str:
    scores = scored_parts(results)[part]
    found, cleared = (share(results, value, part) for value in (scores["sensitivity"], scores["specificity"]))
    return f"Sensitivity is {found} and specificity {cleared}."


def lines_beneath(results: Results, part: Part) -> Iterator[str]:
    figures = scored_parts(results)[part]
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


def density_lines(figures: Scores) -> list[str]:
    """Of a model whose probabilities are scored."""
    if (density := figures.get("log_predictive_density")) is None:
        return []
    baseline = figures["baseline"]["log_predictive_density"]
    return [f"Log predictive density {density:.3f}; each site's share of cases gives {baseline:.3f}."]
