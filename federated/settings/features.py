"""The [features] section: what is learnt from the training subjects before the model is."""

from federated.maths.preparation import Preparation
from federated.settings.data import DataSettings
from federated.settings.section import Section


class FeatureSettings(Section):
    """docs/features.md describes every setting."""

    tangent: bool = False
    shrinkage: float = 0.0
    remove_covariates: bool = False
    combat: bool = False
    standardize: bool = False

    def preparation(self, data: DataSettings | None = None) -> Preparation:
        """With `data`, also refuses what those data cannot give."""
        preparation = Preparation(**self.model_dump())
        if data is not None:
            preparation.check(data.connectivity, len(data.covariates))
        return preparation
