"""scikit-learn estimators. They are handed every site's rows, so they simulate a federation."""

from federated.estimators.search import MultisiteSVCCV
from federated.estimators.single import MultisiteSVC

__all__ = ["MultisiteSVC", "MultisiteSVCCV"]
