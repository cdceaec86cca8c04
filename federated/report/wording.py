"""Numbers and names as the terminal, the figures and the page all write them."""

import math
from collections.abc import Sequence
from typing import Any

Results = dict[str, Any]

# The ways in which a model is scored, by their keys in the results.
PARTS = {"cross_validation": "cross-validation", "held_out": "held-out", "leave_site_out": "left-out"}
SYMBOLS = {"lam": "λ", "gamma": "γ", "mu": "μ"}
INFERENCES = {"ep": "expectation propagation", "laplace": "the Laplace approximation", "mcmc": "sampling"}
_PENALTIES = {"graphnet": "GraphNet"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_gp(results: Results) -> bool:
    return results["model"].get("classifier") == "gp"


def is_tangent(results: Results) -> bool:
    return "tangent" in results["model"].get("features", ())


def scored_parts(results: Results) -> list[str]:
    return [part for part in PARTS if results.get(part) and results[part]["subjects"]]


def n_selected(model: Results) -> int:
    return len(model["selected"]) if model.get("n_selected") is None else model["n_selected"]


def min_count(results: Results) -> int:
    """Real sites keep their own to themselves, and are taken to have the default."""
    return results["privacy"].get("min_count", 5)


def total(results: Results, count: int, part: str = "cohort", about: str = "about ") -> str:
    """A count over all sites, which is rounded if any of them is withheld."""
    if part not in results.get("rounded", ()):
        return f"{count:,}"
    return f"{about}{count:,}" if count else f"under {2 * min_count(results)}"


def share(results: Results, value: float | None, part: str, about: str = "about ") -> str:
    """Such as accuracy over all sites, which is rounded along with their counts."""
    return f"{about}{value:g}" if value is not None and part in results.get("rounded", ()) else number(value)


def share_with_interval(results: Results, entry: Results, part: str) -> str:
    if part not in results.get("rounded", ()) or entry["value"] is None:
        return with_interval(entry)
    return "about {value:g} (95% interval {low:g} to {high:g})".format(**entry)


def class_line(classes: Results | None) -> str:
    """`classes` has the `label` column, if there was one, and its `case` and `control` values."""
    if not classes:
        return "Cases are those whom each training site's settings list under case."
    case, control = (" or ".join(map(str, classes[key])) for key in ("case", "control"))
    return f"Cases have {classes['label'] or 'y'} = {case}, and controls have {control}."


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def with_interval(entry: Results) -> str:
    if entry["low"] == entry["high"] == 1:
        return f"{number(entry['value'])} (no interval: nearly every resample is perfect)"
    return f"{number(entry['value'])} (95% interval {number(entry['low'])} to {number(entry['high'])})"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.{1 if 0 < share < 0.0995 else 0}%}"


def strength(value: float, *, plain: bool = False) -> str:
    """A small power of two is written as one; `plain` keeps to ASCII."""
    mantissa, exponent = math.frexp(value)
    if mantissa != 0.5 or value >= 1:
        return f"{value:g}"
    return f"2^{exponent - 1}" if plain else "2" + str(exponent - 1).translate(_RAISED)


def strengths(cell: Results) -> str:
    return ", ".join(f"{SYMBOLS[name]} = {strength(cell[name])}" for name in in_use(cell))


def in_use(cell: Results) -> list[str]:
    """The names of a model's hyperparameters. With one site there is no mu."""
    return [name for name in SYMBOLS if name in cell and (name != "mu" or cell[name])]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def penalty_name(model: Results) -> str:
    return _PENALTIES.get(model["penalty"], model["penalty"].replace("_", " "))


def model_name(results: Results) -> str:
    model = results["model"]
    return "Gaussian process" if is_gp(results) else f"{model['coupling'].capitalize()} {penalty_name(model)}"


def cohort_line(results: Results) -> str:
    cohort = results["cohort"]
    subjects, cases, held_out = (total(results, cohort[key]) for key in ("subjects", "cases", "held_out"))
    more = f"; {held_out} more held out" * bool(cohort["held_out"])
    return (
        f"{subjects.capitalize()} subjects ({cases} cases) at {counted(cohort['sites'], 'site')}{more}. "
        + class_line(cohort.get("classes"))
    )
