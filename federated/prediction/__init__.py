"""Using a saved model on other subjects. This runs where those subjects' data are."""

from federated.prediction.adapting import adapt_study
from federated.prediction.predicting import predict_study

__all__ = ["adapt_study", "predict_study"]
