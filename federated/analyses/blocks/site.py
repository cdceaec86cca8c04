"""A site's answers to the requests in blocks.proto, and the limits and approval that it holds them to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from federated.analyses.blocks.weighting import products, subsets
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.site.certificate import Solution
from federated.analyses.linear.site.fits import Fits
from federated.analyses.linear.site.operations import MEAN_MODEL
from federated.errors import InputError
from federated.features.blocks import MAX_BLOCKS, Block, BlockTransform
from federated.features.scaling import mean_squares
from federated.features.site.operations import Stage
from federated.features.transform import Rows, Scaling
from federated.outcomes.outcome import Floats, Predictions
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import unpack
from federated.protocol.blocks_pb2 import BlocksRequest
from federated.site.blocks import block_sites
from federated.site.privacy.operation import UNKNOWN, Operation, Output, Ranges, Terms, shaped
from federated.site.site import Site
from federated.validation.plan import MAX_FITS

WEIGHTING = Output(
    title="Sums for weighting the blocks",
    holds="A block is one kind of data. For each fold of cross-validation, the site gives each block's "
    "scores. It also gives sums of the products of the blocks' predictions with one another and with the "
    "outcome. For a Gaussian process, it gives only the mean variance of each block.",
    consent="always",
)
_AMISS = "It refuses a combination of blocks that does not fit its search. Run the study again."


def _limits(request: BlocksRequest) -> Ranges:
    yield "choices", max(len(request.products.levels), len(request.scores.levels)), 0, MAX_FITS
    yield "blocks", len(request.gather.deviations), 0, MAX_BLOCKS


def _terms(site: Site, request: BlocksRequest) -> Terms:
    study, kind = site.approved, request.WhichOneof("kind")
    coupling = COUPLINGS.get(getattr(study.model, "coupling", ""))  # a Gaussian process has none
    if kind in ("spreads", "gather"):
        yield "folds", study.has_split(request.spreads or request.gather.split)
        yield "classifier", not (coupling and (kind == "spreads" or request.gather.deviations))
    else:
        yield "classifier", bool(coupling)
    if kind == "centres" or request.products.across_sites:
        yield "coupling", bool(coupling and coupling.one_model)


def _answer(site: Site, request: BlocksRequest) -> list[np.ndarray]:
    kind = request.WhichOneof("kind")
    if kind == "fold_scores":
        every = site.evaluation.started.grid()[0]
        members = every.folds[:, None] == np.arange(site.evaluation.started.layout.folds)
        return site.evaluation.outcome.score_sums(every, members.view(np.uint8))
    if kind == "centres" or request.products.across_sites:
        site.policy.require(MEAN_MODEL)
    if not (blocks := list(site.part(block_sites).values())):
        raise InputError(_AMISS)
    for block in blocks:
        block.evaluation.model = site.evaluation.model
    match kind:
        case "products":
            folds, centred = blocks[0].evaluation.started.layout.folds, not request.products.across_sites
            return [np.array([_products(each, folds, centred) for each in _chosen(blocks, request.products)])]
        case "scores":
            return _scores(blocks, request.scores)
        case "centres":
            fits = _fits(blocks, request.centres)
            return [np.array([[trains.sum(), *decisions @ trains] for decisions, trains in fits])]
        case "combine":
            return [np.array(_combine(site, blocks, request.combine), dtype=np.int64)]
        case "spreads":
            rows = site.evaluation.training_rows(request.spreads)
            return [np.array([rows.sum() - 1, *(mean_squares(b.preparer.features[rows]) for b in blocks)])]
        case "gather":
            _gather(site, request.gather)
            return []
    raise InputError(UNKNOWN)


def _points(blocks: list[Site], array: Array, count: int) -> list[list[int]]:
    points = shaped(array, count, len(blocks)).astype(np.intp)
    if ((points < 0) | (points >= [block.evaluation.started.layout.points for block in blocks])).any():
        raise InputError(_AMISS)
    return points.tolist()


def _chosen(blocks: list[Site], request: BlocksRequest.Choices) -> Iterator[Predictions]:
    """For each choice, a row of out-of-fold decisions for each block."""
    levels, layout = [], blocks[0].evaluation.started.layout
    for search in (block.evaluation.started for block in blocks):
        inner = (search.grid(fold)[0] for fold in range(layout.folds * layout.nested))
        levels.append([search.grid()[0], *inner, *search.permuted()[0]])
    count = len(request.levels)
    if not 0 < count <= len(levels[0]) + layout.folds or max(request.levels) >= len(levels[0]):
        raise InputError(_AMISS)
    for level, points in zip(request.levels, _points(blocks, request.points, count), strict=True):
        decisions = [own[level].decisions[point] for own, point in zip(levels, points, strict=True)]
        yield replace(levels[0][level], decisions=np.array(decisions))


def _products(chosen: Predictions, n_folds: int, centred: bool) -> Floats:
    """Several classes get one weighting, so that their decisions stay comparable."""
    decisions, targets, folds = chosen.decisions, chosen.targets, chosen.folds
    if decisions.ndim == 2:
        return products(decisions, targets, folds, n_folds, centred=centred)
    each = enumerate(np.moveaxis(decisions, -1, 0), 1)
    return np.sum([products(own, targets == c, folds, n_folds, centred=True) for c, own in each], axis=0)


def _scores(blocks: list[Site], request: BlocksRequest.Choices) -> list[np.ndarray]:
    sums, slopes = [], shaped(request.slopes, len(request.levels), len(blocks))
    for chosen, own in zip(_chosen(blocks, request), slopes, strict=True):
        joined = np.tensordot(own, chosen.decisions, 1)
        for fold in np.unique(chosen.folds):  # a slope must not magnify a fit's intercept
            rows = chosen.folds == fold
            joined[rows] += chosen.decisions[:, rows].mean(axis=(0, 1)) - joined[rows].mean(axis=0)
        sums.append(blocks[0].evaluation.outcome.score_sums(replace(chosen, decisions=joined[None])))
    return [np.concatenate(part, axis=1) for part in zip(*sums, strict=True)]


def _fits(blocks: list[Site], request: BlocksRequest.Combination) -> list[tuple[Floats, np.ndarray]]:
    """For each fold, or for the final fits: a row of decisions for each block, and who trained."""
    if not request.HasField("points"):
        return [
            (np.array([block.part(Fits).final.decision for block in blocks]), blocks[0].evaluation.trains)
        ]
    searches = [block.evaluation.in_hand.started for block in blocks]
    return [
        (
            np.array([search.fitted[point, fold] for search, point in zip(searches, points, strict=True)]),
            searches[0].outer.folds != fold,
        )
        for fold, points in enumerate(_points(blocks, request.points, searches[0].layout.folds))
    ]


def _combine(site: Site, blocks: list[Site], request: BlocksRequest.Combination) -> list[int]:
    """To the site's scoring, each subset of the blocks is one grid point. The final model has them all."""
    fits, is_final = _fits(blocks, request), not request.HasField("points")
    shape = len(fits), 1 if is_final else len(subsets(len(blocks))), len(blocks)
    slopes, shares = shaped(request.slopes, *shape), shaped(request.shares, *shape)
    centres = np.array([decisions[:, trains].mean(axis=1) for decisions, trains in fits])
    if request.HasField("centres"):
        centres = shaped(request.centres, *centres.shape)
    offsets = (shares - slopes) @ centres[..., None]
    joined = slopes @ np.array([decisions for decisions, _ in fits]) + offsets
    if is_final:
        finals, own = [block.part(Fits).final for block in blocks], slopes[0, 0]
        # The blocks' weights are in the target's unit, and their decisions are not.
        offset, zero = (site.evaluation.in_units(np.array([value])).item() for value in (offsets.item(), 0))
        weights = np.concatenate([slope * final.weights for slope, final in zip(own, finals, strict=True)])
        intercept = float(own @ [final.intercept - zero for final in finals] + offset)
        site.part(Fits).hold(Solution(weights, intercept, joined[0, 0]))
        return [int(np.count_nonzero(final.weights)) for final in finals]
    widths, points = [block.cohort.features.shape[1] for block in blocks], unpack(request.points).T
    packed = (block.evaluation.in_hand.started.supports(p) for block, p in zip(blocks, points, strict=True))
    supports = np.hstack([np.unpackbits(own, axis=1, count=n) for own, n in zip(packed, widths, strict=True)])
    for key, (fold, point) in enumerate(np.ndindex(shape[:2]), 1):
        support = np.packbits(supports[fold] & np.repeat(slopes[fold, point] != 0, widths))
        site.evaluation.in_hand.started.record(key, support, joined[fold, point])
    return []


def _gather(site: Site, request: BlocksRequest.Gather) -> None:
    blocks, described = site.part(block_sites), []
    for name, block in blocks.items():
        about, width = block.setup.recorded(block.cohort, {}), block.cohort.features.shape[1]
        source = (about[key] for key in ("measure", "names_digest", "centres"))
        described.append(Block(name, width, *source, block.preparer.transform))  # type: ignore[call-arg]
    features = np.hstack([block.preparer.features for block in blocks.values()])
    learnt = BlockTransform(coding=described[0].transform.coding, blocks=tuple(described))
    if request.deviations:
        mean = features[site.evaluation.training_rows(request.split)].mean(axis=0, dtype=np.float64)
        step = Scaling(mean, np.repeat(request.deviations, learnt.widths))
        features, learnt = step.apply(Rows(features)), replace(learnt, steps=(step,))
    site.preparer.derived.clear()
    site.preparer.features, site.preparer.transform = features, learnt
    site.part(Stage.of).study = site.approved


OPERATION = Operation(
    name="blocks", sends=WEIGHTING, per_block=True, limits=_limits, as_approved=_terms, answer=_answer
)
