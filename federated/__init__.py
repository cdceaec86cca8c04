"""Disease classifiers on brain connectomes, trained across sites."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from federated.analyses.gp.estimator import GPClassifier
    from federated.analyses.gp.validation import leave_one_out
    from federated.errors import InputError, SiteError
    from federated.estimators import MultisiteRegressor, MultisiteRegressorCV, MultisiteSVC, MultisiteSVCCV
    from federated.estimators.edgewise import edgewise_test
    from federated.estimators.private import PrivateClassifier, PrivateRegressor
    from federated.features.logarithm import matrix_logarithm
    from federated.report.folder import write_report
    from federated.study.arrays import load_study
    from federated.study.comparison import compare_study
    from federated.study.prediction import adapt_study, predict_study
    from federated.study.running import run_study

__version__ = "0.4.0"
__all__ = [
    "GPClassifier",
    "InputError",
    "MultisiteRegressor",
    "MultisiteRegressorCV",
    "MultisiteSVC",
    "MultisiteSVCCV",
    "PrivateClassifier",
    "PrivateRegressor",
    "SiteError",
    "adapt_study",
    "compare_study",
    "edgewise_test",
    "leave_one_out",
    "load_study",
    "matrix_logarithm",
    "predict_study",
    "run_study",
    "write_report",
]

# Imported on first use, so that the command line and every site's process start quickly.
_HOMES = {
    "GPClassifier": "analyses.gp.estimator",
    "InputError": "errors",
    "MultisiteRegressor": "estimators",
    "MultisiteRegressorCV": "estimators",
    "MultisiteSVC": "estimators",
    "MultisiteSVCCV": "estimators",
    "PrivateClassifier": "estimators.private",
    "PrivateRegressor": "estimators.private",
    "SiteError": "errors",
    "adapt_study": "study.prediction",
    "compare_study": "study.comparison",
    "edgewise_test": "estimators.edgewise",
    "leave_one_out": "analyses.gp.validation",
    "load_study": "study.arrays",
    "matrix_logarithm": "features.logarithm",
    "predict_study": "study.prediction",
    "run_study": "study.running",
    "write_report": "report.folder",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
