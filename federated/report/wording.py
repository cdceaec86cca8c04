"""Numbers and names as the terminal, the figures and the page all write them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from federated.results.fields import Estimate, Results, min_count

SYMBOLS = {"lam": "λ", "gamma": "γ", "mu": "μ"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_tangent(results: Results) -> bool:
    return "tangent" in results["model"].get("features", ())


def total(results: Results, count: int, part: str = "cohort", about: str = "about ") -> str:
    """A count over all sites, which is rounded if any of them is withheld."""
    if part not in results.get("rounded", ()):
        return f"{count:,}"
    return f"{about}{count:,}" if count else f"under {2 * min_count(results)}"


def share(results: Results, value: float | None, part: str, about: str = "about ") -> str:
    """Such as accuracy over all sites, which is rounded along with their counts."""
    return f"{about}{value:g}" if value is not None and part in results.get("rounded", ()) else number(value)


def share_with_interval(results: Results, entry: Estimate, part: str) -> str:
    if part not in results.get("rounded", ()) or entry["value"] is None:
        return with_interval(entry)
    return "about {value:g} (95% interval {low:g} to {high:g})".format(**entry)


def class_line(classes: Mapping[str, Any] | None) -> str:
    """`classes` has the `label` column, if there was one, and its `case` and `control` values."""
    if not classes:
        return "Cases are those whom each training site's settings list under case."
    case, control = (" or ".join(map(str, classes[key])) for key in ("case", "control"))
    return f"Cases have {classes['label'] or 'y'} = {case}, and controls have {control}."


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def with_interval(entry: Estimate) -> str:
    if entry["low"] == entry["high"] == 1:
        return f"{number(entry['value'])} (no interval: nearly every resample is perfect)"
    return f"{number(entry['value'])} (95% interval {number(entry['low'])} to {number(entry['high'])})"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.{1 if 0 < share < 0.0995 else 0}%}"


def hyperparameter(value: float, *, plain: bool = False) -> str:
    """A small power of two is written as one; `plain` keeps to ASCII."""
    mantissa, exponent = math.frexp(value)
    if mantissa != 0.5 or value >= 1:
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
    subjects, cases, held_out = (
        total(results, n) for n in (cohort["subjects"], cohort["cases"], cohort["held_out"])
    )
    more = f"; {held_out} more held out" * bool(cohort["held_out"])
    return (
        f"{subjects.capitalize()} subjects ({cases} cases) at {counted(cohort['sites'], 'site')}{more}. "
        + class_line(cohort.get("classes"))
    )
