"""The [gp] section, for a study with classifier = "gp"."""

from typing import Annotated, Literal

from pydantic import Field

from federated.settings.section import Number, OneOrMore, Section, Whole

# All that a Gaussian process has use for in the other tables.
SHARED_SETTINGS = {"model": {"classifier"}, "validation": {"folds"}}


class GpSettings(Section):
    """docs/gp.md describes every setting."""

    inference: Literal["ep", "laplace"] = "ep"
    constant: Number = 1.0
    linear: Number = 1.0
    matern: Number = 1.0
    length_scale: OneOrMore[Number] | None = None
    length_prior: OneOrMore[Number] | None = None
    optimize: bool = True
    modalities: tuple[Annotated[Whole, Field(ge=1, le=10**9)], ...] = ()


def check_classifier(classifier: str, tables: dict[str, Section], has_gp_table: bool) -> None:
    """A setting of the other classifier would be ignored without a word."""
    if classifier != "gp":
        if has_gp_table:
            raise ValueError(
                '[gp] has no effect. Add classifier = "gp" under [model], or add [compare], or remove [gp].'
            )
        return
    for name, table in tables.items():
        if unused := sorted(set(table.model_dump(exclude_defaults=True)) - SHARED_SETTINGS[name]):
            raise ValueError(f'with classifier = "gp", remove {", ".join(unused)} from [{name}].')
