"""A fitted Gaussian process in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from federated.analyses.gp import INFERENCES
from federated.report.model import Cite, ModelReport
from federated.report.page.markup import Content, aside, bullets, table, tag

if TYPE_CHECKING:
    from federated.analyses.gp.estimator import GPClassifier
    from federated.report.page.gallery import Gallery


class GpReport(ModelReport):
    name, kind = "Gaussian process", "gp"
    family, baseline = "a Gaussian process", "A Gaussian process"
    reference = "Solin A, Särkkä S. The 10th annual MLSP competition: first place. 2014."

    def summary(self) -> Iterator[str]:
        yield f"Model: a Gaussian process at each site, by {INFERENCES[self.model['inference']]}. They share:"
        yield from _hyperparameter_lines(self.model["hyperparameters"], self.model["on_bounds"])

    def problems(self) -> Iterator[str]:
        if count := self.search.get("unconverged", 0) + (not self.model["converged"]):
            yield f"{count} of the fits did not converge. Try other starting values under [gp]."

    def methods(self, cite: Cite) -> Iterator[str]:
        yield (
            f"Each site fitted a Gaussian-process classifier{cite(self.reference)} by "
            f"{INFERENCES[self.model['inference']]}, with hyperparameters that were learnt from the sum of "
            "the sites' log marginal likelihoods."
        )
        if self.model.get("thresholds"):
            yield "A subject was called a case above the mean probability of the site's training subjects."

    def fitting(self, gallery: "Gallery") -> Content:
        yield tag("p", "Each site fits a Gaussian process of its own. They share these hyperparameters.")
        rows = [
            [name, f"{value:.3g}", self.model["on_bounds"].get(name, "")]
            for name, value in self.model["hyperparameters"].items()
        ]
        yield from table(["Hyperparameter", "Value", "On a bound"], rows, text=(0, 2))
        yield from bullets(self.notes())
        yield from self.convergence()

    def features(self, gallery: "Gallery") -> Content:
        yield aside("A Gaussian process uses every feature, and selects none.")


def fit_lines(gp: "GPClassifier") -> Iterator[str]:
    """For `federated gp fit`."""
    if gp.inference == "mcmc":
        yield f"Sampled, and kept {len(gp.posterior_.weights):,} draws. Before thinning (5% to 95%):"
        for name, figures in gp.diagnostics_.items():
            value = "values, at worst" if name == "latent" else "= {median:.3g} ({low:.3g} to {high:.3g})"
            mixing = "R-hat {r_hat:.2f}, {effective_size:.0f} effective draws"
            yield f"  {name} {value.format(**figures)}: {mixing.format(**figures)}"
    else:
        value = f"{gp.log_marginal_likelihood_:.3f}"
        yield f"Fitted by {INFERENCES[gp.inference]}: log marginal likelihood {value}."
        yield from _hyperparameter_lines(gp.hyperparameters_, gp.on_bounds_)
    yield from (f"Warning: {problem}" for problem in gp.problems_)


def _hyperparameter_lines(values: dict[str, float], on_bounds: dict[str, str]) -> Iterator[str]:
    for name, value in values.items():
        yield f"  {name} = {value:.3g}" + (f", on its {on_bounds[name]} bound" if name in on_bounds else "")
