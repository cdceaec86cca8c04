"""What a reader must know beside the scores: who was left out, what is missing, and what to try next."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from federated.errors import sites_by
from federated.report.wording import PARTS, Results, is_gp, min_count, n_selected, total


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
        what = f"No usable subject at site {name}" if name else "Some rows give no site"
        yield (
            f"{what} (rows: {rows:,})."
            if rows and results["privacy"].get("site_figures", True)
            else f"{what}."
        )
    if cohort["with_flat_regions"]:
        flat = total(results, cohort["with_flat_regions"])
        yield f"Subjects with a flat region, whose edges count as 0: {flat}."
    if cohort["one_class_sites"] is None:
        yield "Any site with only one class is left out of within-site AUC and balanced score."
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
    if not is_gp(results) and not n_selected(model):
        yield "No feature is selected, so predictions depend only on the site. A smaller lam selects more."
    for name, end in (results["search"] or {}).get("on_edge", {}).items():
        beyond = "smaller" if end == "least" else "larger"
        yield f"The chosen {name} is the {end} in the grid, so a {beyond} one may do better."
    if results.get("resumed", {}).get("attempts", 1) > 1:
        yield f"Resumed after an interruption, with {results['resumed']['fits_reused']:,} finished fits."


def rounding_note(results: Results) -> str:
    return (
        f"Totals that include a withheld site are rounded to the nearest {2 * min_count(results)}, and "
        "scores to match, so that its figures cannot be worked out."
    )


def score_notes(results: Results) -> Iterator[str]:
    parts = {part: name for part, name in PARTS.items() if results.get(part)}
    withheld: dict[tuple[str, str], list[str]] = defaultdict(list)  # the parts, by reason and sites
    for part, name in parts.items():
        reasons = {
            site["name"]: site[part]["withheld"] for site in results["sites"] if "withheld" in site[part]
        }
        for reason, sites in sites_by(reasons).items():
            withheld[reason, sites].append(name)
    for (reason, sites), names in withheld.items():
        yield f"No {' or '.join(names)} figures of their own from {sites}: {reason}."
    rounded = results.get("rounded", ())
    if rounded:
        yield rounding_note(results)
    for part in (part for part in parts if part not in rounded):
        figures = results[part]
        is_exact = part == "held_out" and "cohort" not in rounded
        if is_exact and (unscored := results["cohort"]["held_out"] - figures["subjects"]):
            yield (
                "Held-out scans not scored, since their site has too few to report on or they repeat someone "
                f"who trained: {unscored:,}."
            )
        if 0 < figures["subjects_in_auc"] < figures["subjects"]:
            share = f"{figures['subjects_in_auc']:,} of {figures['subjects']:,}"
            yield f"The {parts[part]} within-site AUC rests on {share} subjects."
