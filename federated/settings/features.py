"""The [features] section: what is done to the features before the model is fitted."""

from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from federated.errors import InputError
from federated.features.preparation import Preparation
from federated.settings.data import DataSettings
from federated.settings.section import Section

_LATER_DEFAULTS = (("rescale", True), ("logarithm", False))


class FeatureSettings(Section):
    """docs/reference/study-file.md describes every setting."""

    logarithm: bool = False
    tangent: bool = False
    shrinkage: float = 0.0
    remove_covariates: bool = False
    combat: bool = False
    standardize: bool = False
    rescale: bool = True

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A study file that does not mention them keeps the hash under which sites approved it."""
        return {name: value for name, value in dump(self).items() if (name, value) not in _LATER_DEFAULTS}

    def applied_to(self, data: DataSettings) -> DataSettings:
        """A site's [data] as this study reads it. The logarithm is taken of each scan, and cached."""
        if self.logarithm and data.measure not in ("correlation", "logarithm"):
            raise InputError(
                f"The logarithm is taken of correlations, and [data] gives {data.measure}. Remove logarithm "
                "under [features], or change kind or connectivity under [data]."
            )
        return data.with_logarithm() if self.logarithm else data

    def preparation(self, data: DataSettings | None = None) -> Preparation:
        """With `data`, also refuses what those data cannot give."""
        preparation = Preparation(**{name: value for name, value in self if name != "logarithm"})
        if self.logarithm:
            preparation.check("logarithm", n_covariates=1)  # which are the sites' to give
        if data is not None:
            preparation.check(self.applied_to(data).measure, len(data.covariates))
        return preparation
