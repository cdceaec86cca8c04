"""Requests that no study makes, which a site refuses before it spends time or memory on them."""

from collections.abc import Iterator

from federated.errors import InputError
from federated.protocol.arrays import is_sound
from federated.protocol.envelope_pb2 import Request
from federated.protocol.limits import MAX_REGIONS, MAX_SITES
from federated.protocol.solver_pb2 import SolverRequest
from federated.validation.coordinator.scores import RESAMPLES
from federated.validation.layout import Layout
from federated.validation.plan import MAX_CELLS, MAX_FITS, MAX_FOLDS, MAX_REFITS

MAX_LANES = 256
MAX_REPEATS = 100
MAX_DESCRIPTION = 100_000  # characters
Ranges = Iterator[tuple[str, float, float, float]]  # what, its value, the least and the most


def check_limits(request: Request) -> None:
    for what, value, least, most in _ranges(request):
        if not least <= value <= most:
            raise InputError(
                f"It refuses a request with {value:,} for {what}; it takes {least:,} to {most:,}."
            )
    if not is_sound(request):
        raise InputError("It refuses a request with a malformed array, or a number that is not finite.")


def _ranges(request: Request) -> Ranges:
    match request.WhichOneof("kind"):
        case "solver":
            yield from _solver_ranges(request.solver)
        case "search":
            search = request.search
            yield "folds", search.folds, 2, MAX_FOLDS
            yield "cells", search.cells, 1, MAX_CELLS
            layout = Layout(search.folds, search.cells, search.nested, search.permutations)
            yield "fits", layout.n_fits, 1, MAX_FITS
        case "grid":
            yield "resamples", request.grid.resamples, 0, RESAMPLES
        case "resample":
            yield "resamples", len(request.resample.cell_of_resample), 1, RESAMPLES
        case "interval":
            yield "cells", len(request.interval.cells), 0, RESAMPLES
            yield "a cell", max(request.interval.cells, default=0), 0, MAX_CELLS - 1
            yield "folds", len(request.interval.predictions.cell_of_fold), 0, MAX_FOLDS
        case "tally" | "site_scores" as kind:
            yield "folds", len(getattr(request, kind).predictions.cell_of_fold), 0, MAX_FOLDS
        case "moments" | "calibration" as kind:
            yield "a cell", getattr(request, kind).cell, 0, MAX_CELLS - 1
        case "spread":
            yield "a split", request.spread.split, 0, MAX_FITS
        case "recall":
            yield "fits", len(request.recall.keys), 0, MAX_FITS
        case "save":
            yield "the length of the description", len(request.save.description), 0, MAX_DESCRIPTION
            yield "the length of a link", len(request.save.mean_link), 0, 2


def _solver_ranges(request: SolverRequest) -> Ranges:
    if request.HasField("setup"):
        setup = request.setup
        yield "sites", setup.n_sites, 1, MAX_SITES
        yield "lanes", setup.lanes, 1, MAX_LANES
        yield "regions", max(setup.centres.shape, default=0), 0, MAX_REGIONS
        yield "splits", len(setup.splits), 0, MAX_FITS
        yield "a split", min(setup.splits, default=0), -MAX_REFITS, MAX_FITS
        yield "fits", len(setup.alone), 0, MAX_FITS
    yield "fits", len(request.collect.keys), 0, MAX_LANES
    yield "lanes", len(request.round.steps), 0, MAX_LANES
    for step in request.round.steps:
        yield "a lane", step.lane, 0, MAX_LANES - 1
        yield "repeats", step.iterate.repeats, 0, MAX_REPEATS
        yield "cells", max(len(step.certify.multiples), len(step.deliver)), 0, MAX_CELLS
