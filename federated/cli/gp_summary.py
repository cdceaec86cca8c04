"""A Gaussian process in words."""

from collections.abc import Iterator
from typing import Any

INFERENCES = {"ep": "expectation propagation", "laplace": "the Laplace approximation", "mcmc": "sampling"}


def hyperparameter_lines(values: dict[str, float], on_bounds: dict[str, str]) -> Iterator[str]:
    for name, value in values.items():
        yield f"  {name} = {value:.3g}" + (f", on its {on_bounds[name]} bound" if name in on_bounds else "")


def study_lines(results: dict[str, Any]) -> Iterator[str]:
    model = results["model"]
    yield f"Model: a Gaussian process at each site, by {INFERENCES[model['inference']]}. They share:"
    yield from hyperparameter_lines(model["hyperparameters"], model["on_bounds"])


def density_lines(figures: dict[str, Any]) -> Iterator[str]:
    if (density := figures.get("log_predictive_density")) is not None:
        yield (
            f"  Log predictive density {density:.3f}; each site's share of cases gives "
            f"{figures['baseline']['log_predictive_density']:.3f}."
        )
