"""The mean model, which is all that a site that did not train can use, and how well it does there."""

from collections.abc import Callable, Iterable

import numpy as np

from federated.analyses.linear.coordinator.search import set_thresholds
from federated.analyses.linear.objective.model import Model
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.progress import Progress
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import AsNewSiteRequest, IntervalRequest, MeanRequest, Predictions
from federated.validation.coordinator.scores import Scored, score_with_intervals
from federated.validation.plan import Plan

# Fits these sites, under this stage's name. Gives the grid point; and, while the sites hold each of the
# outcome's final models in turn, whether that converged.
FitWithout = Callable[[Federation, str], tuple[int, Iterable[bool]]]


def mean_model(federation: Federation) -> np.ndarray:
    """The sites' mean weights, then the mean intercept of those that have both classes."""
    weights, (intercepts, with_both, all_intercepts) = federation.total(Request(mean=MeanRequest()))
    weights = weights / federation.n_sites
    if 0 < with_both < federation.n_sites:
        # Their intercepts suit their own weights, which matters the more the further features are from 0.
        intercepts += federation.total(Request(mean=MeanRequest(weights=pack(weights))))[0].item()
    return np.append(weights, intercepts / with_both if with_both else all_intercepts / federation.n_sites)


def check_sites(plan: Plan, n_sites: int) -> None:
    if plan.leave_site_out and n_sites < 2:
        raise InputError("There is only one site, so none can be left out. Remove leave_site_out.")


def leave_each_out(
    federation: Federation, model: Model, plan: Plan, progress: Progress, fit: FitWithout
) -> Scored:
    """Each site is predicted by the others' mean model, at the grid point that the others' scores choose."""
    points, unconverged = [], 0
    progress("Leaving out each site", 0, federation.n_sites)
    for number, name in enumerate(federation.names):
        others = federation.without(name)
        point, each_converged = fit(others, f"without{number}")
        points.append(point)
        for converged in each_converged:
            set_thresholds(others, model, plan, point)
            federation.total(Request(as_new_site=AsNewSiteRequest(site=name, mean=pack(mean_model(others)))))
            unconverged += not converged
        progress("Leaving out each site", number + 1, federation.n_sites)
    scored = IntervalRequest(predictions=Predictions(as_new_site=True), points=points if plan.folds else ())
    overall, sites = score_with_intervals(federation, plan.outcome, scored)
    return overall | {"cell_of_site": points, "unconverged": unconverged}, sites
