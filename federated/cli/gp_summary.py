"""A fitted Gaussian process in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from federated.report.wording import INFERENCES

if TYPE_CHECKING:
    from federated.analyses.gp.estimator import GPClassifier


def hyperparameter_lines(values: dict[str, float], on_bounds: dict[str, str]) -> Iterator[str]:
    for name, value in values.items():
        yield f"  {name} = {value:.3g}" + (f", on its {on_bounds[name]} bound" if name in on_bounds else "")


def fit_lines(gp: "GPClassifier") -> Iterator[str]:
    if gp.inference == "mcmc":
        yield f"Sampled, and kept {len(gp.posterior_.weights):,} draws. Before thinning (5% to 95%):"
        for name, figures in gp.diagnostics_.items():
            value = "values, at worst" if name == "latent" else "= {median:.3g} ({low:.3g} to {high:.3g})"
            yield (
                f"  {name} "
                + f"{value}: R-hat {{r_hat:.2f}}, {{effective_size:.0f}} effective draws".format(**figures)
            )
    else:
        value = f"{gp.log_marginal_likelihood_:.3f}"
        yield f"Fitted by {INFERENCES[gp.inference]}: log marginal likelihood {value}."
        yield from hyperparameter_lines(gp.hyperparameters_, gp.on_bounds_)
    yield from (f"Warning: {problem}" for problem in gp.problems_)
