"""The [gp] section, for a study with classifier = "gp"."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from federated.settings.section import Number, OneOrMore, Section, Whole


class GpSettings(Section):
    """docs/reference/study-file.md describes every setting."""

    label: ClassVar = "Gaussian process"  # in a comparison's table
    uses: ClassVar = {"model": {"classifier"}, "validation": {"folds"}}  # of the other tables

    inference: Literal["ep", "laplace"] = "ep"
    constant: Number = 1.0
    linear: Number = 1.0
    matern: Number = 1.0
    length_scale: OneOrMore[Number] | None = None
    length_prior: OneOrMore[Number] | None = None
    optimize: bool = True
    modalities: tuple[Annotated[Whole, Field(ge=1, le=10**9)], ...] = ()
