"""The `blocks` parameter: which columns of X each block has, and the parameters in which it differs."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from federated.analyses.linear.objective.penalties import PENALTIES, RIDGE
from federated.data.cohort import Cohort
from federated.errors import InputError, in_block
from federated.estimators.columns import NamedColumns, position
from federated.features.blocks import MAX_BLOCKS
from federated.features.logarithm import matrix_logarithm
from federated.settings.blocks import OF_CORRELATIONS, BlockSettings, check_names

_OWN = [name for name in BlockSettings.model_fields if name != "networks"]
_EXAMPLE = 'blocks={"rest": {"columns": slice(0, 19900), "logarithm": True}, "volumes": slice(19900, None)}'


class BlockEstimator(NamedTuple):
    columns: slice  # of the features
    estimator: Any  # with the block's own parameters


def parts_of(estimator: Any, columns: NamedColumns, features: np.ndarray) -> dict[str, BlockEstimator]:
    """In the order of their columns. Empty if the estimator has no blocks."""
    if (blocks := getattr(estimator, "blocks", None)) is None:
        return {}
    if not isinstance(blocks, Mapping) or not 0 < len(blocks) <= MAX_BLOCKS:
        raise InputError(
            f"blocks is a dict from up to {MAX_BLOCKS} names to their columns, as in {_EXAMPLE}."
        )
    check_names(blocks)
    if misplaced := ["atlas"] * (estimator.atlas is not None) + [
        n for n in OF_CORRELATIONS if getattr(estimator, n)
    ]:
        raise InputError(f"With blocks, each has its own {misplaced[0]}, as in {_EXAMPLE}.")
    found = {}
    for name, given in blocks.items():
        with in_block(name):
            found[name] = _part(estimator, given, columns, features)
    found = dict(sorted(found.items(), key=lambda item: item[1].columns.start))
    starts, stops = ([getattr(part.columns, end) for part in found.values()] for end in ("start", "stop"))
    if [*starts, features.shape[1]] != [0, *stops]:
        raise InputError(
            "Each feature of X must be in exactly one block. Correct blocks, or drop the others."
        )
    if all(
        part.estimator.atlas is None and "penalty" not in _table(blocks[name]) for name, part in found.items()
    ):
        for part in found.values():
            part.estimator.penalty = estimator.penalty  # which is refused if it needs an atlas
    return found


def _table(given: Any) -> Mapping[str, Any]:
    return given if isinstance(given, Mapping) else {"columns": given}


def _part(estimator: Any, given: Any, columns: NamedColumns, features: np.ndarray) -> BlockEstimator:
    own, settings = copy(estimator), dict(_table(given))
    if unknown := [name for name in settings if name not in ("columns", *_OWN)]:
        raise InputError(f"{unknown[0]!r} is not a block's to set. It takes columns, {', '.join(_OWN)}.")
    span = _span(settings.pop("columns", ()), columns, features.shape[1])
    if (
        lacking := np.isnan(features[:, span.start]).nonzero()[0].size
        and np.isnan(features[:, span]).all(1).sum()
    ):
        raise InputError(f"{lacking:,} rows of X lack it. Leave those subjects out, as a study file does.")
    if settings.get("atlas") is None and PENALTIES.get(str(own.penalty), RIDGE).spatial:
        own.penalty = RIDGE.name
    return BlockEstimator(span, own.set_params(blocks=None, **settings))


def _span(given: Any, columns: NamedColumns, n_features: int) -> slice:
    width = columns.width or n_features
    if isinstance(given, slice) and all(
        isinstance(end, Integral | None) for end in (given.start, given.stop)
    ):
        chosen: Sequence[int] = range(width)[given]
    else:
        places = {name: place for place, name in enumerate(columns.names)}
        listed = np.ravel(np.asarray(given, dtype=object)).tolist()
        chosen = [position(places.get(each, each), "blocks", columns.names, width) for each in listed]
    feature_at = {column: i for i, column in enumerate(columns.features or range(width))}
    found = [feature_at[column] for column in chosen if column in feature_at]
    if not found or found != list(range(found[0], found[-1] + 1)):
        raise InputError("Its columns must be features that stand side by side in X, in that order.")
    return slice(found[0], found[-1] + 1)


def divided(cohort: Cohort, parts: Mapping[str, BlockEstimator]) -> Cohort:
    blocks = {
        name: replace(cohort, features=np.ascontiguousarray(cohort.features[:, part.columns]))
        for name, part in parts.items()
    }
    return replace(cohort, blocks=blocks)


def with_logarithms(features: np.ndarray, spans: Sequence[slice]) -> np.ndarray:
    """These columns are correlations, of which the matrix logarithm is taken."""
    if spans and spans[0] == slice(0, features.shape[1]):
        return matrix_logarithm(features)
    features = features.copy() if spans else features
    for span in spans:
        features[:, span] = matrix_logarithm(features[:, span])
    return features
