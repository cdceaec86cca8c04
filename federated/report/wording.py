"""Numbers and names as the terminal, the figures and the page all write them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from federated.outcomes import outcome_of
from federated.results.fields import Estimate, Results, min_count

SYMBOLS = {"lam": "λ", "gamma": "γ", "mu": "μ"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_tangent(results: Results) -> bool:
    """The plain logarithm is the tangent space at the identity."""
    return (
        "tangent" in results["model"].get("features", ()) or results["cohort"].get("measure") == "logarithm"
    )


def total(results: Results, count: int, part: str = "cohort", about: str = "about ") -> str:
    """A count over all sites, which is rounded if any of them is withheld."""
    if part not in results.get("rounded", ()):
        return f"{count:,}"
    return f"{about}{count:,}" if count else f"under {2 * min_count(results)}"


def share(results: Results, value: float | None, part: str, about: str = "about ") -> str:
    """Such as accuracy over all sites, which is rounded along with their counts."""
    return f"{about}{value:g}" if value is not None and part in results.get("rounded", ()) else number(value)


def second_score(results: Results, value: float | None, part: str, about: str = "about ") -> str:
    return amount(value) if outcome_of(results).scores[1].is_error else share(results, value, part, about)


def second_with_interval(results: Results, entry: Estimate, part: str) -> str:
    if outcome_of(results).scores[1].is_error:
        return with_interval(entry, amount)
    if part not in results.get("rounded", ()) or entry["value"] is None:
        return with_interval(entry)
    return "about {value:g} (95% interval {low:g} to {high:g})".format(**entry)


def class_line(results: Results) -> str:
    names = results.get("names", {})
    named = [f"a {kind} is “{names[kind]}”" for kind in ("case", "control") if kind in names]
    line = outcome_of(results).explain(results["cohort"].get("classes"))
    return f"{line} Here {listed(named)}." if named else line


def class_counts(results: Results) -> list[str]:
    return [
        f"{total(results, n)} {name}" for name, n in outcome_of(results).classes(results["cohort"]).items()
    ]


def outcome_name(results: Results) -> str:
    """The study file's words for it, or else its column."""
    names, classes = results.get("names", {}), results["cohort"].get("classes") or {}
    plain = "diagnosis" if outcome_of(results).classes(results["cohort"]) else "a number"
    column = classes.get("label") and (
        f"{plain} ({classes['label']})"
        if plain == "diagnosis" != classes["label"].casefold()
        else classes["label"]
    )
    return names.get("outcome") or names.get("case") or column or plain


def predictors_name(results: Results) -> str:
    if blocks := results.get("blocks"):
        return f"{counted(len(blocks), 'block')} of features"
    measure = results["cohort"].get("measure")
    if measure in (None, "", "features"):
        return "connectivity" if results.get("atlas") else counted(results["cohort"]["features"], "feature")
    return "connectivity" if measure in ("matrix", "log_matrix") else "functional connectivity"


def class_headings(results: Results) -> list[str]:
    """For columns. The study file's names take the place of cases and controls."""
    names = results.get("names", {})
    classes = [
        names.get(name.removesuffix("s"), name) for name in outcome_of(results).classes(results["cohort"])
    ]
    return [name[:1].upper() + name[1:] for name in classes or ["subjects"]]


def bracketed(entry: Estimate) -> str:
    """With no more decimals than sharing has left."""
    values = entry["value"], entry["low"], entry["high"]
    if None in values:
        return "-"
    digits = 2 if all(value == round(value or 0, 2) for value in values) else 3
    return "{0:z.{3}f} ({1:z.{3}f} to {2:z.{3}f})".format(*values, digits)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def amount(value: float | None) -> str:
    """In the target's own unit."""
    return "-" if value is None else f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"


def with_interval(entry: Estimate, text: Callable[[float | None], str] = number) -> str:
    if entry["low"] == entry["high"] == 1:
        return f"{text(entry['value'])} (no interval: nearly every resample is perfect)"
    return f"{text(entry['value'])} (95% interval {text(entry['low'])} to {text(entry['high'])})"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.{1 if 0 < share < 0.0995 else 0}%}"


def hyperparameter(value: float, *, plain: bool = False) -> str:
    """A small or huge power of two is written as one; `plain` keeps to ASCII."""
    mantissa, exponent = math.frexp(value)
    if mantissa != 0.5 or 1 <= value < 1e6:
        return f"{value:g}"
    return f"2^{exponent - 1}" if plain else "2" + str(exponent - 1).translate(_RAISED)


def hyperparameter_values(model: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{SYMBOLS[name]} = {hyperparameter(value)}" for name, value in chosen_values(model).items()
    )


def chosen_values(model: Mapping[str, Any]) -> dict[str, float]:
    """Of the hyperparameters that a grid has. With one site there is no mu."""
    return {name: model[name] for name in SYMBOLS if name in model and (name != "mu" or model[name])}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def cohort_line(results: Results) -> str:
    cohort = results["cohort"]
    subjects, held_out = total(results, cohort["subjects"]), total(results, cohort["held_out"])
    classes = ", ".join(counts[:1] if len(counts := class_counts(results)) == 2 else counts)
    more = f"; {held_out} more held out" * bool(cohort["held_out"])
    return (
        f"{subjects.capitalize()} subjects{f' ({classes})' * bool(classes)} at "
        f"{counted(cohort['sites'], 'site')}{more}. {class_line(results)}"
    )


def membership_lines(models: list[Results]) -> list[str]:
    """What was measured of the leak, if anything was."""
    aucs = sorted({auc for results in models if (auc := results.get("membership_auc")) is not None})
    if not aucs:
        return []
    value = " to ".join(dict.fromkeys(f"{auc:.2f}" for auc in (aucs[0], aucs[-1])))
    return [
        "Someone with a site's model, and a person's scan and outcome, can tell whether that person trained "
        f"it with an AUC of {value}, where 0.5 is a guess. The sites measured this with two simple tests, "
        "and a better one may exist."
    ]
