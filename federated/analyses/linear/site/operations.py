"""What a site does for a linear model, and the limits and approval that it holds each request to."""

import json

import numpy as np

from federated.analyses.linear.grids import scaled
from federated.analyses.linear.messages import class_weight
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.site.calibration import calibrate, own_moments
from federated.analyses.linear.site.fits import Fits
from federated.analyses.linear.site.solver import SiteSolver
from federated.analyses.linear.site.weights import SiteModel
from federated.analyses.saved import check_model_id
from federated.errors import InputError
from federated.features.scaling import mean_squares
from federated.features.site.operations import Stage
from federated.protocol.arrays import pack, unpack
from federated.protocol.calibration_pb2 import CalibrationRequest, MomentsRequest
from federated.protocol.envelope_pb2 import Release
from federated.protocol.kinds import MEAN_SOLVER
from federated.protocol.limits import MAX_REGIONS, MAX_SITES
from federated.protocol.scoring_pb2 import AsNewSiteRequest, MeanRequest, SpreadRequest
from federated.protocol.solver_pb2 import Setup, SolverRequest, Task
from federated.protocol.weights_pb2 import SaveRequest, WeightsRequest
from federated.site.operations import KEPT
from federated.site.privacy.operation import Operation, Output, Ranges, Terms, no_choices
from federated.site.site import Site
from federated.validation.calibration import Link, probability
from federated.validation.layout import FINAL
from federated.validation.plan import MAX_FITS, MAX_POINTS, MAX_REFITS, Plan
from federated.validation.site.operations import SCORES

SOLVER = Output(
    title="The solver's sums",
    holds="For a multitask model, the site gives one squared number for each feature in each training round. "
    "For separate models, it says which features each fit selected. For any linear model, it gives a few "
    "totals, such as the loss, the spread of the features and the number of features selected.",
    consent="always",
)
MEAN_MODEL = Output(
    title="Sums for the mean model",
    holds="These are all the training rounds of a pooled or shared model. In each round and at the end, the "
    "site gives plain (not squared) sums for each feature: its weights, or the gradient of its loss. It also "
    "gives squared numbers and a few totals such as the loss. For a pooled model it may give the sum of its "
    "subjects' features, and the sums of the products of each two features. The totals give the mean of the "
    "sites' models. Someone who sees them and has a person's scan can test whether that person took part.",
    consent="plain_sums",
)
WEIGHTS = Output(
    title="The site's own weights",
    holds="If it is asked, the site gives the final weights and intercept of its own model, together with "
    "what was learnt about its features.",
    consent="weights",
    is_release=True,
)
MAX_BATCH = 256
MAX_REPEATS = 100
MAX_DESCRIPTION = 100_000  # characters
_UNITS = [2.0**power for power in range(-50, 51)]  # more than the sizes of features that the solver takes


def _solver_limits(request: SolverRequest) -> Ranges:
    if request.HasField("setup"):
        setup = request.setup
        yield "sites", setup.n_sites, 1, MAX_SITES
        yield "paths", setup.batch_size, 1, MAX_BATCH
        yield "regions", max(setup.centres.shape, default=0), 0, MAX_REGIONS
        yield "splits", len(setup.splits), 0, MAX_FITS
        yield "a split", min(setup.splits, default=0), -MAX_REFITS, MAX_FITS
        yield "fits", len(setup.alone), 0, MAX_FITS
    yield "fits", len(request.collect.keys), 0, MAX_BATCH
    yield "paths", len(request.round.steps), 0, MAX_BATCH
    for step in request.round.steps:
        yield "a path", step.path, 0, MAX_BATCH - 1
        yield "repeats", step.iterate.repeats, 0, MAX_REPEATS
        yield "grid points", max(len(step.certify.multiples), len(step.deliver)), 0, MAX_POINTS


def _possible_units(site: Site) -> list[float]:
    """A default grid is scaled to the features. These scales agree with every request so far."""
    return list(_UNITS)


def _solver_terms(site: Site, request: SolverRequest) -> Terms:
    study, n_features = site.part(Stage.of).study, site.cohort.features.shape[1]
    model, plan = study.model, study.plan
    yield "blocks", not study.blocks  # which are fitted one by one
    if request.HasField("setup"):
        yield "number of sites", site.is_in_sum_of(request.setup.n_sites)
        yield from _setup_terms(request.setup, model, plan)
        yield "folds", all(map(study.has_split, request.setup.splits))
    possible = site.part(_possible_units) if plan.relative else [1.0]
    starts, units = [step.start.task for step in request.round.steps if step.HasField("start")], possible
    for task in (*request.setup.alone, *starts):
        yield "folds", task.split == (plan.layout.split(task.key) if task.key > FINAL else task.key)
        yield "folds", study.has_split(task.split)
        units = [unit for unit in units if _is_on_grid(scaled(plan, model, unit, n_features), task)]
        yield "hyperparameters", bool(units)
    possible[:] = units


def _setup_terms(setup: Setup, model: Model, plan: Plan) -> Terms:
    for name in ("penalty", "coupling", "solver", "loss", "fit_intercept"):
        yield name, getattr(setup, name) == getattr(model, name)
    yield "class_weight", class_weight(setup) == model.class_weight
    if model.is_spatial:
        # Centres that two machines work out from one image can differ in their last digits.
        centres, own = setup.HasField("centres") and unpack(setup.centres), np.asarray(model.centres)
        yield "atlas", np.shape(centres) == own.shape and np.allclose(centres, own, rtol=0, atol=1e-6)
    yield "tol", setup.tol in (plan.tol, plan.search_tol)
    yield "max_iter", plan.max_iter is None or setup.max_iter <= plan.max_iter


def _is_on_grid(plan: Plan, task: Task) -> bool:
    """A search's fit has its own grid point; any other fit has whichever was chosen."""
    point, grid = (task.lam, task.gamma, task.mu), plan.points
    return point == grid[plan.layout.place(task.key).point] if task.key > FINAL else point in grid


def _solve(site: Site, request: SolverRequest) -> list[np.ndarray]:
    if request.HasField("setup") and COUPLINGS[request.setup.coupling].plain_sums:
        site.policy.require(MEAN_MODEL)
    if request.HasField("setup") and COUPLINGS[request.setup.coupling].plain_sums != request.plain_sums:
        raise InputError(
            "It refuses a request that misstates which sums it asks for. Install the same release of "
            "federated everywhere."
        )
    return site.part(_mean_solver if request.plain_sums else _solver, of_features=True).handle(request)


def _mean_solver(site: Site) -> SiteSolver:
    """A part of its own, so that no round of a model with plain sums can be asked for as any other."""
    return _solver(site)


def _solver(site: Site) -> SiteSolver:
    return SiteSolver(
        site.preparer.features,
        training_labels=site.evaluation.training_labels,
        deliver=site.part(Fits).keep,
        threads=site.threads,
        sharing=site.sharing,
        min_count=0 if site.policy.simulated else site.policy.min_count,
    )


def _spread(site: Site, request: SpreadRequest) -> list[np.ndarray]:
    rows = site.evaluation.training_rows(request.split)
    return [np.array([rows.sum() - 1, mean_squares(site.preparer.features[rows])])]


def _mean(site: Site, request: MeanRequest) -> list[np.ndarray]:
    summands = site.part(Fits).mean_summands(site.sits_out)
    if not request.HasField("weights"):
        return summands
    own, (_, has_both, _) = summands
    centre = site.preparer.features[site.evaluation.trains].mean(axis=0, dtype=np.float64)
    return [np.array([has_both * (own - unpack(request.weights)) @ centre])]


def _predict_as_new_site(site: Site, request: AsNewSiteRequest) -> list[np.ndarray]:
    if request.site == site.name:
        mean = unpack(request.mean)
        site.evaluation.record_as_new_site(site.preparer.features @ mean[:-1] + mean[-1])
    return []


def _grid_point_limits(request: MomentsRequest | CalibrationRequest) -> Ranges:
    yield "a grid point", request.point, 0, MAX_POINTS - 1


def _save_limits(request: SaveRequest) -> Ranges:
    yield "the length of the description", len(request.description), 0, MAX_DESCRIPTION
    yield "the length of a link", len(request.mean_link), 0, 2


def _save(site: Site, request: SaveRequest) -> list[np.ndarray]:
    check_model_id(request.model_id)
    fits, learnt = site.part(Fits), site.preparer.transform
    final = fits.final
    own = fits.link(request.slope) if request.HasField("slope") else Link()
    fits.links[site.evaluation.model] = links = own, Link(*request.mean_link)
    loss = LOSSES.get(str(json.loads(request.description).get("loss")))
    if loss and loss.gives_probabilities and site.cohort.outcome.n_models == 1:
        site.evaluation.record_probabilities(FINAL, probability(own.log_odds(final.decision)))
    if site.setup.folder:
        fits.saved[site.evaluation.model] = SiteModel(
            model_id=request.model_id,
            weights=learnt.per_unit(np.append(final.weights, 0))[:-1],
            intercept=float(final.intercept),
            transform=learnt,
            mean=learnt.per_unit(unpack(request.mean)) if request.HasField("mean") else None,
            link=links[0],
            mean_link=links[1],
            **site.setup.recorded(site.cohort, json.loads(request.description)),
        )
        if len(fits.saved) == (size := site.cohort.outcome.n_models):
            SiteModel.joined([fits.saved.pop(model) for model in range(size)]).save(site.setup.folder)
            site.enrolment.note_trained(request.model_id)
    return [np.array([np.count_nonzero(final.weights)], dtype=np.int64)]


def _weights(site: Site, request: WeightsRequest) -> Release:
    fits, learnt = site.part(Fits), site.preparer.transform
    final, is_spared = fits.final, request.HasField("only_from") and request.only_from != site.name
    return Release(
        weights=pack(
            np.zeros(0) if is_spared else learnt.per_unit(np.append(final.weights, final.intercept))
        ),
        transform={name: pack(array) for name, array in learnt.arrays().items()},
        names=json.dumps(learnt.names()),
        links=np.ravel(fits.links.get(site.evaluation.model, (Link(), Link()))),
    )


# Those with no terms of their own act on fits that `_solver_terms` has admitted.
OPERATIONS = (
    *(
        Operation(
            name=name,
            sends=output,
            per_block=True,
            limits=_solver_limits,
            as_approved=_solver_terms,
            answer=_solve,
            is_frequent=True,
        )
        for name, output in (("solver", SOLVER), (MEAN_SOLVER, MEAN_MODEL))
    ),
    Operation(
        name="spread",
        sends=SOLVER,
        per_block=True,
        limits=lambda request: [("a split", request.split, 0, MAX_FITS)],
        as_approved=lambda site, request: [
            ("grid", bool(site.approved.plan.relative) and request.split == 1)
        ],
        answer=_spread,
    ),
    Operation(
        name="recall",
        sends=KEPT,
        per_block=True,
        limits=lambda request: [("fits", len(request.keys), 0, MAX_FITS)],
        as_approved=no_choices,
        answer=lambda site, request: [site.part(Fits).recall(request)],
    ),
    Operation(
        name="calibration",
        sends=SCORES,
        per_block=True,
        limits=_grid_point_limits,
        as_approved=no_choices,
        answer=lambda site, request: calibrate(request, site.evaluation.in_hand, site.part(Fits)),
    ),
    Operation(
        name="moments",
        sends=MEAN_MODEL,
        per_block=True,
        limits=_grid_point_limits,
        as_approved=no_choices,
        answer=lambda site, request: [own_moments(request, site.evaluation.in_hand, site.part(Fits))],
    ),
    Operation(name="mean", sends=MEAN_MODEL, limits=no_choices, as_approved=no_choices, answer=_mean),
    Operation(
        name="as_new_site",
        sends=MEAN_MODEL,
        limits=no_choices,
        as_approved=lambda site, _: [("leaving a site out", site.approved.plan.leave_site_out)],
        answer=_predict_as_new_site,
    ),
    Operation(name="save", sends=SOLVER, limits=_save_limits, as_approved=no_choices, answer=_save),
    Operation(name="weights", sends=WEIGHTS, limits=no_choices, as_approved=no_choices, answer=_weights),
)
