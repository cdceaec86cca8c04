"""The [features] section: what is learnt from the training subjects before the model is."""

from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from federated.features.preparation import Preparation
from federated.settings.data import DataSettings
from federated.settings.section import Section


class FeatureSettings(Section):
    """docs/features.md describes every setting."""

    tangent: bool = False
    shrinkage: float = 0.0
    remove_covariates: bool = False
    combat: bool = False
    standardize: bool = False
    rescale: bool = True

    @model_serializer(mode="wrap")
    def _without_the_default_of_rescale(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A study file that does not mention it keeps the hash under which sites approved it."""
        return {name: value for name, value in dump(self).items() if (name, value) != ("rescale", True)}

    def preparation(self, data: DataSettings | None = None) -> Preparation:
        """With `data`, also refuses what those data cannot give."""
        preparation = Preparation(**dict(self))
        if data is not None:
            preparation.check(data.measure, len(data.covariates))
        return preparation
