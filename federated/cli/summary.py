"""A study's results in words and tables."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from federated.cli import gp_summary
from federated.cli.text import printable
from federated.coordinator.grids import STRENGTHS
from federated.coordinator.training import convergence_problems

Results = dict[str, Any]

_PARTS = {"cross_validation": "cross-validation", "held_out": "held-out", "leave_site_out": "left-out"}
_METHODS = {
    "bias_corrected": "cross-validated, and corrected for choosing the best of {cells:,} models",
    "nested": "by nested cross-validation",
    "single_model": "cross-validated",
}


def print_summary(results: Results) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print()
    for line in (*_study(results), "", *_headline(results)):
        console.print(line)
    for part, title in (
        ("cross_validation", _cross_validation_title(results)),
        ("held_out", "Held-out test set"),
        ("leave_site_out", "Each site, predicted by the mean model of the others"),
    ):
        if results.get(part) and results[part]["subjects"]:
            console.print(f"\n{title}")
            console.print(_table(results, part))
            console.print(_beneath_table(results[part]))
    console.print()
    for note in _notes(results):
        console.print(f"Note: {printable(note)}")
    for problem in convergence_problems(results):
        console.print(f"Warning: {problem}", style="bold yellow")
    traffic = results["traffic"]
    console.print(
        f"Took {sum(results['seconds'].values()):,.1f} s on the {results['engine']} engine: "
        f"{traffic['rounds']:,} rounds, {traffic['bytes_up'] / 1e6:,.1f} MB up, "
        f"{traffic['bytes_down'] / 1e6:,.1f} MB down."
    )


def _study(results: Results) -> Iterator[str]:
    cohort, model = results["cohort"], results["model"]
    held_out = f"; {cohort['held_out']:,} more held out" if cohort["held_out"] else ""
    yield (
        f"{cohort['subjects']:,} subjects ({cohort['cases']:,} cases) at {cohort['sites']} "
        f"site{'s' * (cohort['sites'] > 1)}{held_out}."
    )
    if model["features"]:
        yield f"Learnt inside each fold: {', '.join(model['features'])}."
    if model.get("classifier") == "gp":
        yield from gp_summary.study_lines(results)
        return
    options = [f"{name} {_strength(model[name])}" for name in STRENGTHS if name in model]
    options += [f"{model['loss']} loss"] * (model["loss"] != "hinge") + ["balanced"] * bool(
        model["class_weight"]
    )
    yield f"Model: {model['coupling']} {model['penalty']}, {', '.join(options)}."
    yield (
        f"It selects {len(model['selected']):,} of {cohort['features']:,} features "
        f"({model['sparsity']:.2%} of all weights)."
    )


def _headline(results: Results) -> Iterator[Text | str]:
    estimate, held_out = results["estimate"], results["held_out"]
    if estimate:
        yield from _verdict("Within-site AUC", estimate, results["cross_validation"])
        cells = len(results["search"].get("cells", ()))
        yield f"  Both are {_METHODS[estimate['method']].format(cells=cells)}."
        yield from gp_summary.density_lines(results["cross_validation"])
        yield from _confounds(results, "estimate", estimate)
    if test := results.get("permutation_test"):
        least = ", the least that so many can give" * (test["p"] == 1 / (1 + test["permutations"]))
        yield f"  Against {test['permutations']:,} shuffles within sites, p = {test['p']:.3g}{least}."
    if left_out := results.get("leave_site_out"):
        yield from _verdict("At a site that did not train", left_out["intervals"], left_out)
    if held_out and held_out["subjects"]:
        yield from _verdict("On the held-out set", held_out["intervals"], held_out)
        yield from gp_summary.density_lines(held_out)
        yield from _confounds(results, "held_out", held_out["intervals"])
    elif not (estimate or left_out):
        yield "Not scored: there are no folds and no held-out subjects to score."


def _verdict(name: str, estimate: Results, figures: Results) -> Iterator[Text | str]:
    auc = estimate["within_site_auc"]
    if auc["value"] is None or auc["low"] is None:
        yield f"{name}: not defined, since no site had cases and controls to compare."
    else:
        verdict = "better than chance" if auc["low"] > 0.5 else "not clearly better than chance"
        yield Text(f"{name} {_with_interval(auc)}: {verdict}.", style="bold")
    yield (
        f"  Accuracy {_with_interval(estimate['accuracy'])}; site majority gives "
        f"{_number(figures['baseline']['accuracy'])}."
    )


def _confounds(results: Results, part: str, estimate: Results) -> Iterator[str]:
    alone = results.get("confounds") and results["confounds"][part]["within_site_auc"]
    if alone and alone["low"] is not None and (low := estimate["within_site_auc"]["low"]) is not None:
        verdict = "the model does better" if low > alone["value"] else "the model is not clearly better"
        yield f"  The covariates alone give an AUC of {_with_interval(alone)}: {verdict}."


def _cross_validation_title(results: Results) -> str:
    if results["estimate"] and results["estimate"]["method"] == "bias_corrected":
        return "Cross-validation of the chosen model (optimistic, since these scores chose it)"
    return "Cross-validation"


def _table(results: Results, part: str) -> Table:
    last = "Stability" if part == "cross_validation" else "Binomial p"
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column("Site", overflow="fold")
    for heading in ("n", "Cases", "AUC", "Accuracy", "Majority", "Balanced", last):
        table.add_column(heading, justify="right", no_wrap=True)
    for site in results["sites"]:
        table.add_row(Text(printable(site["name"])), *_row(site[part]))
    table.add_row("All sites", *_row(results[part]), style="bold")
    return table


def _row(figures: Results) -> list[str]:
    if "withheld" in figures:
        return ["-"] * 7
    scores = (
        figures["within_site_auc"],
        figures["accuracy"],
        figures["baseline"]["accuracy"],
        figures["balanced_score"],
    )
    last = _number(figures["stability"]) if "stability" in figures else f"{figures['binomial_p']:.2g}"
    return [f"{figures['subjects']:,}", f"{figures['cases']:,}", *map(_number, scores), last]


def _beneath_table(figures: Results) -> str:
    baseline = figures["baseline"]["auc"]
    alone = "" if baseline is None else f"; knowing only the site gives {_number(baseline)}"
    mixed = "not available" if figures["auc"] is None else f"about {figures['auc']:.2f}"
    return f"With sites mixed the AUC is {mixed}{alone}."


def _notes(results: Results) -> Iterator[str]:
    cohort, model, sites = results["cohort"], results["model"], results["sites"]
    if cohort["excluded"]:
        reasons = sum((Counter(site["cohort"].get("excluded_by_reason", {})) for site in sites), Counter())
        listing = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        yield f"Left out, of the subject table's rows: {listing or format(cohort['excluded'], ',')}."
    for name, rows in results["unused_sites"].items():
        what = f"No usable subject at site {name}" if name else "Some rows give no site"
        yield f"{what} (rows: {rows:,})."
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
    if model.get("selected") == []:
        yield "No feature is selected, so predictions depend only on the site. A smaller lam selects more."
    for name, end in (results["search"] or {}).get("on_edge", {}).items():
        beyond = "smaller" if end == "least" else "larger"
        yield f"The chosen {name} is the {end} in the grid, so a {beyond} one may do better."
    if results["resumed"]["attempts"] > 1:
        yield f"Resumed after an interruption, with {results['resumed']['fits_reused']:,} finished fits."
    for part, name in _PARTS.items():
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


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _with_interval(entry: Results) -> str:
    if entry["low"] == entry["high"] == 1:
        return f"{_number(entry['value'])} (no interval: nearly every resample is perfect)"
    return f"{_number(entry['value'])} (95% interval {_number(entry['low'])} to {_number(entry['high'])})"


def _strength(value: float) -> str:
    mantissa, exponent = math.frexp(value)
    return f"2^{exponent - 1}" if mantissa == 0.5 and value < 1 else f"{value:g}"
