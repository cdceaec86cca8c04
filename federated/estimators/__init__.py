"""scikit-learn estimators. They are handed every site's rows, so they simulate a federation."""

from federated.estimators.linear import MultisiteRegressor, MultisiteRegressorCV, MultisiteSVC, MultisiteSVCCV

__all__ = ["MultisiteRegressor", "MultisiteRegressorCV", "MultisiteSVC", "MultisiteSVCCV"]
