"""Settle the covariates' order and categories, and the features' scales. See docs/features.md."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from federated.coordinator.federation import Federation
from federated.coordinator.plan import Plan
from federated.errors import InputError, sites_by
from federated.maths.covariates import DIGEST_BYTES, MOST_CATEGORIES, TWO_WORDS, Coding
from federated.maths.scaling import are_mixed
from federated.protocol.arrays import pack
from federated.protocol.cohort_pb2 import Schema
from federated.protocol.columns_pb2 import ColumnsRequest
from federated.protocol.envelope_pb2 import Request
from federated.text import column_key

_GP_TOLERANCE = 2.0  # a Gaussian process selects no features, so it suffers less from unequal spreads


def code_covariates(federation: Federation, schemas: Mapping[str, Schema]) -> Coding:
    """Afterwards all sites hold the same columns of covariates."""
    first = schemas[federation.names[0]]
    lists = {site: ", ".join(sorted(map(column_key, each.covariates))) for site, each in schemas.items()}
    if len(found := sites_by(lists)) > 1:
        listing = "; ".join(f"{names or 'none':.200} at {sites}" for names, sites in found.items())
        raise InputError(
            f"The sites differ in their covariates: {listing}. They are matched by name. Where a column is "
            'only named otherwise, say so under [data], as in covariate_names = { AGE_AT_SCAN = "age" }.'
        )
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


def rescale(federation: Federation, measure: str, plan: Plan, modality_of: np.ndarray | None = None) -> Plan:
    """Afterwards the sites hold features in mixed units scaled, and the plan says whether they do.

    `modality_of` is given for a Gaussian process, which has a length scale for each modality.
    """
    is_mixed = False
    if plan.preparation.may_rescale(measure):
        (freedom,), *squares = _ask(federation, squares={})
        deviations = np.sqrt(np.concatenate(squares) / max(freedom, 1))
        scales = ColumnsRequest.Scales(deviations=pack(deviations))
        if modality_of is None:
            is_mixed, use = are_mixed(deviations, freedom), scales.DIVIDE
        else:
            modalities = (deviations[modality_of == modality] for modality in np.unique(modality_of))
            is_mixed = any(are_mixed(each, freedom, _GP_TOLERANCE) for each in modalities)
            use = scales.CENTRE_AND_DIVIDE
        scales.use = use if is_mixed else scales.AS_GIVEN
        _ask(federation, scales=scales)
    return replace(plan, preparation=replace(plan.preparation, rescale=is_mixed))


def _ask(federation: Federation, **kind: Any) -> list[np.ndarray]:
    return federation.total(Request(columns=ColumnsRequest(**kind)))
