"""Settle the covariates' order and categories, and the features' scales. See docs/explanation/features.md."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.features.covariates import DIGEST_BYTES, MOST_CATEGORIES, TWO_WORDS, Coding
from federated.features.scaling import are_mixed, mix_within_modalities
from federated.protocol.arrays import pack
from federated.protocol.cohort_pb2 import Schema
from federated.protocol.columns_pb2 import ColumnsRequest
from federated.protocol.envelope_pb2 import Request
from federated.text import column_key


def code_covariates(federation: Federation, schemas: Mapping[str, Schema]) -> Coding:
    """Afterwards all sites hold the same columns of covariates."""
    first = schemas[federation.names[0]]
    names = tuple(first.covariates)
    in_words = {column_key(name) for each in schemas.values() for name in each.covariates_in_words}
    worded = [name for name in names if column_key(name) in in_words]
    if not worded and all(each.covariates == first.covariates for each in schemas.values()):
        return Coding.plain(names)
    categories = _categories(federation, worded) if worded else {}
    coding = Coding(names, tuple(categories.get(name, ()) for name in names))
    _ask(federation, coding=json.dumps(coding.to_json()))
    return coding


def _categories(federation: Federation, names: list[str]) -> dict[str, tuple[int, ...]]:
    """The digests of each covariate's categories, unless they are only those that have the codes 0 and 1."""
    prefixes = [(name, 0) for name in names]
    for known in range(DIGEST_BYTES):
        asked = [{"covariate": name, "digits": digits} for name, digits in prefixes]
        (counts,) = _ask(federation, categories={"prefixes": asked, "known": known})
        prefixes = [(prefixes[i][0], prefixes[i][1] << 8 | byte) for i, byte in np.argwhere(counts).tolist()]
        found = {name: tuple(digits for of, digits in prefixes if of == name) for name in names}
        if many := [name for name in names if len(found[name]) > MOST_CATEGORIES]:
            raise InputError(
                f"The covariate '{many[0]}' has over {MOST_CATEGORIES} categories. Merge some, or remove it "
                "from covariates."
            )
    return {name: digests for name, digests in found.items() if not set(digests) <= set(TWO_WORDS)}


def rescale(federation: Federation, modality_of: np.ndarray | None = None) -> bool:
    """Whether the features are in mixed units. If so, the sites now hold them scaled.

    `modality_of` is given for a Gaussian process.
    """
    (freedom,), *squares = _ask(federation, squares={})
    deviations = np.sqrt(np.concatenate(squares) / max(freedom, 1))
    scales = ColumnsRequest.Scales(deviations=pack(deviations), freedom=int(freedom))
    if modality_of is None:
        scales.use = scales.DIVIDE if are_mixed(deviations, freedom) else scales.AS_GIVEN
    elif mix_within_modalities(deviations, freedom, modality_of):
        scales.use = scales.CENTRE_AND_DIVIDE
    _ask(federation, scales=scales)
    return scales.use != scales.AS_GIVEN


def _ask(federation: Federation, **kind: Any) -> list[np.ndarray]:
    return federation.total(Request(columns=ColumnsRequest(**kind)))
