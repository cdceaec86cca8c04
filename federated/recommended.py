"""The model of docs/guides/choose-a-model.md. The names are those of the study file and the estimators."""

from typing import Any

LOSS: dict[str, Any] = {"loss": "squared_hinge", "class_weight": "balanced"}
MODEL: dict[str, Any] = {"penalty": "elastic_net", "coupling": "shared", **LOSS}
FEATURES: dict[str, Any] = {"logarithm": True}  # for correlations
