"""What a reader must know beside the scores: who was left out, what is missing, and what to try next."""

from collections import Counter
from collections.abc import Iterator

from federated.report.wording import PARTS, Results


def exclusions(results: Results) -> list[tuple[str, int]]:
    """The reasons that sites released, the commonest first."""
    by_site = (Counter(site["cohort"].get("excluded_by_reason", {})) for site in results["sites"])
    return sum(by_site, Counter()).most_common()


def exclusion_notes(results: Results) -> Iterator[str]:
    if excluded := results["cohort"]["excluded"]:
        listing = "; ".join(f"{reason} ({count:,})" for reason, count in exclusions(results))
        yield f"Left out, of the subject table's rows: {listing or format(excluded, ',')}."


def cohort_notes(results: Results) -> Iterator[str]:
    cohort, model, sites = results["cohort"], results["model"], results["sites"]
    for name, rows in results["unused_sites"].items():
        what = f"No usable subject at site {name}" if name else "Some rows give no site"
        yield f"{what} (rows: {rows:,})." if results["privacy"].get("site_figures", True) else f"{what}."
    if cohort["with_flat_regions"]:
        yield f"Subjects with a flat region, whose edges count as 0: {cohort['with_flat_regions']:,}."
    if cohort["one_class_sites"]:
        names = ", ".join(site["name"] for site in sites if site["cohort"].get("one_class"))
        where = f"site {names}" if names else f"{cohort['one_class_sites']} of the sites"
        adds_nothing = model.get("fit_intercept") and model["coupling"] not in ("pooled", "shared")
        yield (
            f"Only one class at {where}. Such a site is left out of within-site AUC and balanced score"
            + (", adds nothing to the model, and always predicts its one class." if adds_nothing else ".")
        )


def model_notes(results: Results) -> Iterator[str]:
    model = results["model"]
    if model.get("selected") == []:
        yield "No feature is selected, so predictions depend only on the site. A smaller lam selects more."
    for name, end in (results["search"] or {}).get("on_edge", {}).items():
        beyond = "smaller" if end == "least" else "larger"
        yield f"The chosen {name} is the {end} in the grid, so a {beyond} one may do better."
    if results.get("resumed", {}).get("attempts", 1) > 1:
        yield f"Resumed after an interruption, with {results['resumed']['fits_reused']:,} finished fits."


def score_notes(results: Results) -> Iterator[str]:
    for part, name in PARTS.items():
        if results.get(part):
            yield from _missing_figures(results, part, name)


def _missing_figures(results: Results, part: str, name: str) -> Iterator[str]:
    figures, cohort = results[part], results["cohort"]
    withheld: dict[str, list[str]] = {}
    for site in results["sites"]:
        if "withheld" in site[part]:
            withheld.setdefault(site[part]["withheld"], []).append(site["name"])
    for reason, names in withheld.items():
        yield f"No {name} figures of their own from {', '.join(names)}: {reason}."
    if part == "held_out" and (unscored := cohort["held_out"] - figures["subjects"]):
        yield f"Held-out subjects not scored, since their site has too few to report on: {unscored:,}."
    if 0 < figures["subjects_in_auc"] < figures["subjects"]:
        share = f"{figures['subjects_in_auc']:,} of {figures['subjects']:,}"
        yield f"The {name} within-site AUC rests on {share} subjects."
