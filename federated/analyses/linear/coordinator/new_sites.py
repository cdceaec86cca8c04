"""The mean model, which is all that a site that did not train can use, and how well it does there."""

from dataclasses import replace

import numpy as np

from federated.analyses.linear.coordinator.fitter import Fitter
from federated.analyses.linear.coordinator.search import set_thresholds
from federated.analyses.linear.objective.model import Problem
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.progress import Progress
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import AsNewSiteRequest, IntervalRequest, MeanRequest, Predictions
from federated.validation.coordinator.scores import Scored, score_with_intervals
from federated.validation.coordinator.selection import winner
from federated.validation.layout import FINAL
from federated.validation.plan import Plan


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


def leave_each_out(fitter: Fitter, plan: Plan, progress: Progress) -> Scored:
    """Each site is predicted by the others' mean model, at the grid point that the others' scores choose."""
    federation, points, unconverged = fitter.federation, [], 0
    progress("Leaving out each site", 0, federation.n_sites)
    for number, name in enumerate(federation.names):
        others = replace(fitter, federation=federation.without(name))
        points.append(winner(others.federation, plan) if plan.folds else 0)
        lam, gamma, mu = plan.points[points[-1]]
        for own in others.each_model(plan.outcome):
            (fit,) = own.fit(f"without{number}", [Problem(FINAL, lam, gamma, FINAL, mu)], plan.search_tol)
            others.prepare(FINAL)
            set_thresholds(others.federation, fitter.model, plan, points[-1])
            request = AsNewSiteRequest(site=name, mean=pack(mean_model(others.federation)))
            federation.total(Request(as_new_site=request))
            unconverged += not fit.converged
        progress("Leaving out each site", number + 1, federation.n_sites)
    scored = IntervalRequest(predictions=Predictions(as_new_site=True), points=points if plan.folds else ())
    overall, sites = score_with_intervals(federation, plan.outcome, scored)
    return overall | {"cell_of_site": points, "unconverged": unconverged}, sites
