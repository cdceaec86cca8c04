"""scikit-learn estimators. They are handed every site's rows, so they simulate a federation."""

from federated.estimators.linear import MultisiteSVC, MultisiteSVCCV

__all__ = ["MultisiteSVC", "MultisiteSVCCV"]
