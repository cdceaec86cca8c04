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
    return ", ".join(f"{symbol} = {strength(cell[name])}" for name, symbol in SYMBOLS.items() if name in cell)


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
    held_out = f"; {cohort['held_out']:,} more held out" if cohort["held_out"] else ""
    sites = counted(cohort["sites"], "site")
    return f"{cohort['subjects']:,} subjects ({cohort['cases']:,} cases) at {sites}{held_out}."
