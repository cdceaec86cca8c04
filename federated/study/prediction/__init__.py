"""Using a saved model on other subjects. This runs where those subjects' data are."""

from federated.study.prediction.adapting import adapt_study
from federated.study.prediction.predicting import predict_study

__all__ = ["adapt_study", "predict_study"]
