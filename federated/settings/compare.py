"""The [compare] table, and the names of the models. docs/compare.md describes both."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

from federated.analyses.linear.objective.penalties import PENALTIES
from federated.errors import InputError
from federated.settings.section import OneOrMore, Section
from federated.text import did_you_mean

GP = "gp"
PAPER_COUPLINGS = ("pooled", "separate", "multitask")  # in the order of its Table 1
_COUPLINGS = (*PAPER_COUPLINGS, "shared")
# Each name's coupling and penalty.
LINEAR = {f"{coupling}-{penalty}": (coupling, penalty) for coupling in _COUPLINGS for penalty in PENALTIES}
NAMES = (*LINEAR, GP)


def checked_choice(choice: str) -> str:
    known = (*NAMES, *_COUPLINGS, *PENALTIES)
    if (word := choice.strip().lower()) not in known:
        raise InputError(
            f"{choice[:70]!r} is not a model.{did_you_mean(word[:70], known)} Give a coupling "
            f"({', '.join(_COUPLINGS)}), a penalty ({', '.join(PENALTIES)}), both as in multitask-graphnet, "
            f"or {GP}."
        )
    return word


def chosen_names(choices: Iterable[str] | None, among: Iterable[str]) -> list[str]:
    """In the table's order. A coupling or a penalty stands for each model in `among` that has it."""
    usual = set(among)
    words = usual if choices is None else set(map(checked_choice, choices))
    return [name for name in NAMES if name in words or (name in usual and words & set(LINEAR.get(name, ())))]


class CompareSettings(Section):
    models: (
        Annotated[OneOrMore[Annotated[str, AfterValidator(checked_choice)]], Field(min_length=1)] | None
    ) = None
