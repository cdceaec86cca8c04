"""The [compare] table, and the names of the models. docs/reference/study-file.md describes both."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

from federated.analyses.gp.settings import GpSettings
from federated.analyses.linear.objective.couplings import COUPLINGS, IN_TABLE_ORDER
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.errors import InputError
from federated.settings.section import OneOrMore, Section
from federated.text import did_you_mean

# Each name's coupling and penalty, in the order of the paper's Table 1.
LINEAR = {
    f"{coupling.name}-{penalty}": (coupling.name, penalty)
    for coupling in IN_TABLE_ORDER
    for penalty in PENALTIES
}
# The other classifiers. Each is one model, and has a table of its own name in a study file.
OWN_TABLES = {"gp": GpSettings}
LABELS = {
    name: f"{PENALTIES[penalty].label} ({COUPLINGS[coupling].label})"
    for name, (coupling, penalty) in LINEAR.items()
}
LABELS |= {name: table.label for name, table in OWN_TABLES.items()}
NAMES = tuple(LABELS)


def checked_choice(choice: str) -> str:
    known = (*NAMES, *COUPLINGS, *PENALTIES)
    if (word := choice.strip().lower()) not in known:
        raise InputError(
            f"{choice[:70]!r} is not a model.{did_you_mean(word[:70], known)} Give a coupling "
            f"({', '.join(COUPLINGS)}), a penalty ({', '.join(PENALTIES)}), both as in {NAMES[0]}, "
            f"or {' or '.join(OWN_TABLES)}."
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
