"""The report's figures. Each function takes results, and returns a matplotlib Figure.

Results are what `run_study` returns, the content of a results.json, or a search's `results_`.
A figure that they cannot give raises an InputError that says why.
"""

from federated.report.figures.brain import plot_brain
from federated.report.figures.calibration import plot_calibration
from federated.report.figures.comparison import plot_models, plot_models_roc, plot_models_support
from federated.report.figures.convergence import plot_convergence
from federated.report.figures.matrix import plot_networks, plot_support
from federated.report.figures.roc import plot_roc
from federated.report.figures.scores import plot_estimates, plot_permutations, plot_sites
from federated.report.figures.search import plot_search

__all__ = [
    "plot_brain",
    "plot_calibration",
    "plot_convergence",
    "plot_estimates",
    "plot_models",
    "plot_models_roc",
    "plot_models_support",
    "plot_networks",
    "plot_permutations",
    "plot_roc",
    "plot_search",
    "plot_sites",
    "plot_support",
]
