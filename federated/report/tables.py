"""The sites' scores as rows of text, for the terminal and the page."""

from collections.abc import Iterator

from federated.outcomes import outcome_of
from federated.outcomes.outcome import Figures
from federated.report.wording import number, second_score, share, total
from federated.results.fields import PARTS, Part, Results, Scores, scored_parts, site_scores

WHY_THEY_DIFFER = (
    "The corrected scores choose the model again on each resample of the subjects, and test it on the rest. "
    "They are usually lower than the uncorrected ones, but can by chance be a little higher."
)
_TITLES = {
    "cross_validation": "Cross-validation",
    "held_out": "Held-out test set",
    "leave_site_out": "Each site, predicted by the mean model of the others",
}


def is_corrected(results: Results) -> bool:
    """Whether cross-validation both chose the model and scored it."""
    return results["estimate"] is not None and results["estimate"]["method"] == "bias_corrected"


def _is_uncorrected(results: Results, part: Part) -> bool:
    return part == "cross_validation" and is_corrected(results)


def score_title(results: Results, part: Part) -> str:
    if _is_uncorrected(results, part):
        return "Cross-validation of the chosen model (uncorrected, and so usually optimistic)"
    return _TITLES[part]


def short_title(results: Results, part: Part) -> str:
    return PARTS[part].capitalize() + " (uncorrected)" * _is_uncorrected(results, part)


def _stability_differs(results: Results, part: Part) -> bool:
    """It is one figure if all sites select the same features."""
    overall = scored_parts(results)[part].get("stability")
    own = (scores.get("stability") for scores in site_scores(results, part).values())
    return overall is not None and any(each is not None and number(each) != number(overall) for each in own)


def score_table(results: Results, part: Part) -> tuple[list[str], list[list[str]], list[str]]:
    """The headings, a row for each site that is not withheld, and one for all sites."""
    overall, outcome = scored_parts(results)[part], outcome_of(results)
    headline, second = outcome.scores[:2]

    def row(name: str, scores: Figures, rounded_as: str) -> dict[str, str]:
        counts = {"n": scores["subjects"], **({"Cases": scores["cases"]} if "cases" in scores else {})}
        return {
            "Site": name,
            **{title: total(results, count, rounded_as, "~") for title, count in counts.items()},
            headline.short: number(scores[headline.key]),
            second.heading: second_score(results, scores[second.key], rounded_as, "~"),
            outcome.words.guess_heading: second_score(
                results, scores["baseline"][second.key], rounded_as, "~"
            ),
            **{
                c.of_sites: share(results, scores[c.key], rounded_as, "~")
                for c in outcome.columns
                if c.of_sites
            },
            **({"Stability": number(scores["stability"])} if _stability_differs(results, part) else {}),
        }

    sites = site_scores(results, part) if len(results["sites"]) > 1 else {}
    rows = [list(row(name, own, "").values()) for name, own in sites.items() if "withheld" not in own]
    last = row("All sites", overall, part)
    return list(last), rows, list(last.values())


def class_table(results: Results, part: Part) -> tuple[list[str], list[list[str]]]:
    """Of several classes: each one's size and within-site AUC, and its row of the confusion matrix."""
    scores, names = scored_parts(results)[part], results["cohort"]["class_names"]
    rows = [
        [name, total(results, size, part, "~"), number(auc), *(total(results, n, part, "~") for n in called)]
        for name, size, auc, called in zip(
            names, scores["class_sizes"], scores["class_auc"], scores["confusion"], strict=True
        )
    ]
    return ["Class", "n", "AUC", *(f"Called {name}" for name in names)], rows


def calls_line(results: Results, part: Part, *, corrected: bool = False) -> str:
    scores = scored_parts(results)[part]
    values = scores["sensitivity"], scores["specificity"]
    rates = results.get("performance", {}).get(part, {}).get("rates") if corrected else None
    if rates:
        values = rates["sensitivity"]["value"], rates["specificity"]["value"]
    found, cleared = (share(results, value, part) for value in values)
    if _is_uncorrected(results, part):
        which = "Corrected for the choice of model" if rates else "Uncorrected"
        return f"{which}, sensitivity is {found} and specificity {cleared}."
    return f"Sensitivity is {found} and specificity {cleared}."


def lines_beneath(results: Results, part: Part) -> Iterator[str]:
    figures = scored_parts(results)[part]
    if figures.get("sensitivity") is not None or figures.get("specificity") is not None:
        yield calls_line(results, part)
    if part == "leave_site_out":
        yield from filter(None, [outcome_of(results).words.at_new_site])
    if figures.get("auc") is not None and len(results["sites"]) > 1:
        baseline = figures["baseline"]["auc"]
        alone = (
            f"; knowing only the site gives {baseline:.2f}"
            if baseline
            else ", which knowing the site can inflate"
        )
        yield f"With sites mixed the AUC is about {figures['auc']:.2f}{alone}."
    if (stability := figures.get("stability")) is not None:
        value = "" if _stability_differs(results, part) else f" {number(stability)}. It is"
        yield f"Stability is{value} how far the folds select the same features: 1 at most, and 0 by chance."
    if _is_uncorrected(results, part):
        yield WHY_THEY_DIFFER


def density_lines(figures: Scores) -> list[str]:
    """Of a model whose probabilities are scored."""
    if (density := figures.get("log_predictive_density")) is None:
        return []
    baseline = figures["baseline"]["log_predictive_density"]
    return [f"Log predictive density {density:.3f}; each site's share of cases gives {baseline:.3f}."]
