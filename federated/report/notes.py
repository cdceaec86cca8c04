"""What a reader must know beside the scores: who was left out, what is missing, and what to try next."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.errors import sites_by
from federated.report.wording import total
from federated.results.fields import PARTS, Results, min_count, site_scores


def exclusions(results: Results) -> list[tuple[str, int]]:
    """The reasons that sites released, the commonest first."""
    by_site = (Counter(site["cohort"].get("excluded_by_reason", {})) for site in results["sites"])
    return sum(by_site, Counter()).most_common()


def exclusion_notes(results: Results) -> Iterator[str]:
    if excluded := results["cohort"]["excluded"]:
        listing = "; ".join(f"{reason} ({count:,})" for reason, count in exclusions(results))
        yield f"Left out, of the subject table's rows: {listing or total(results, excluded)}."


def cohort_notes(results: Results) -> Iterator[str]:
    cohort, model, sites = results["cohort"], results["model"], results["sites"]
    for name, rows in results["unused_sites"].items():
        what = f"Site {name} is left out of the study" if name else "Some rows give no site"
        yield (
            f"{what} (rows: {rows:,})."
            if rows and results["privacy"].get("site_figures", True)
            else f"{what}."
        )
    if cohort["with_flat_regions"]:
        flat = total(results, cohort["with_flat_regions"])
        yield f"Subjects with a flat region, whose edges count as 0: {flat}."
    if cohort.get("one_class_sites", 0) is None:
        yield "Any site with only one class is left out of within-site AUC and balanced score."
    if cohort.get("one_class_models", 0) != 0:
        yield "A site that lacks a class is left out of that class's AUC, and does not learn to call it."
    if cohort.get("one_class_sites"):
        names = ", ".join(site["name"] for site in sites if site["cohort"].get("one_class"))
        where = f"site {names}" if names else f"{cohort['one_class_sites']} of the sites"
        adds_nothing = model.get("fit_intercept") and not COUPLINGS[model["coupling"]].has_mean
        yield (
            f"Only one class at {where}. Such a site is left out of within-site AUC and balanced score"
            + (", adds nothing to the model, and always predicts its one class." if adds_nothing else ".")
        )


def rounding_note(results: Results) -> str:
    return (
        f"Totals that include a withheld site are rounded to the nearest {2 * min_count(results)}, and "
        "scores to match, so that its figures cannot be worked out."
    )


def score_notes(results: Results) -> Iterator[str]:
    parts = {part: scores for part in PARTS if (scores := results.get(part))}
    withheld: dict[tuple[str, str], list[str]] = defaultdict(list)  # the parts, by reason and sites
    for part in parts:
        reasons = {
            name: own["withheld"] for name, own in site_scores(results, part).items() if "withheld" in own
        }
        for reason, sites in sites_by(reasons).items():
            withheld[reason, sites].append(PARTS[part])
    for (reason, sites), names in withheld.items():
        yield f"No {' or '.join(names)} figures of their own from {sites}: {reason}."
    rounded = results.get("rounded", ())
    if rounded:
        yield rounding_note(results)
    for part in (part for part in parts if part not in rounded):
        figures = parts[part]
        is_exact = part == "held_out" and "cohort" not in rounded
        if is_exact and (unscored := results["cohort"]["held_out"] - figures["subjects"]):
            yield (
                "Held-out scans not scored, since their site has too few to report on or they repeat someone "
                f"who trained: {unscored:,}."
            )
        if 0 < figures.get("subjects_in_auc", 0) < figures["subjects"]:
            share = f"{figures['subjects_in_auc']:,} of {figures['subjects']:,}"
            yield f"The {PARTS[part]} within-site AUC rests on {share} subjects."
