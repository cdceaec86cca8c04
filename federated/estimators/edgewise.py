"""Group statistics of the caller's rows, with a simulated site for each of its sites."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError
from sklearn.utils import check_array

from federated.analyses.statistics.analysis import THRESHOLD, StatisticsSettings, check_groups, on_regions
from federated.analyses.statistics.columns import filled, flat_edges
from federated.analyses.statistics.coordinator import StudyDesign, find
from federated.analyses.statistics.findings import Findings
from federated.atlas import load_atlas
from federated.coordinator.cohorts import schemas_of
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.engines.simulated import simulated_federation
from federated.errors import InputError
from federated.estimators.columns import NamedColumns, naming_text
from federated.estimators.inputs import FLOATS, codes, rows_of, sites_and_groups
from federated.estimators.training import cohort_of, open_setups
from federated.features.coordinator.columns import code_covariates
from federated.features.edges import check_edges, regions_of
from federated.outcomes import Continuous, Outcome, TwoClasses
from federated.results.folder import atlas_fields
from federated.results.support import Regions, regions_for
from federated.text import first_few
from federated.validation.site.shared_people import shared_codes, surplus

_FEWEST_REGIONS = 5  # for columns to be taken for edges by their number alone
_CONTROL = re.compile(r"(?i)(hc|nc|cn|tc|tdc?|nt|con|ctr?l|normal|(control|healthy|(neuro)?typical).*)")
_STRAY_ZEROS = 0.01  # of all values; with more, zeros are counts, and no sign of a flat region


def edgewise_test(
    X: ArrayLike,
    y: ArrayLike,
    sites: ArrayLike | None = None,
    covariates: Any = None,
    groups: ArrayLike | None = None,
    *,
    case: object = None,
    atlas: Any = None,
    permutations: int = 0,
    threshold: float = THRESHOLD,
    masked: bool = False,
    engine: str = "local",
    random_state: int = 0,
) -> Findings:
    """Regress each column of X on y and the covariates, with an offset for each site.

    `y` is a number, or has two values. Of those, `case` is by default the later in sorted order, unless that
    is a usual word for controls. NaN in X is a missing value, and so are the zeros of a flat region. Rows
    with equal `groups` are relatives or one person's scans. `atlas` adds the tests of pairs of networks.
    `permutations` adds family-wise error, and the network-based statistic at |t| > `threshold`.
    The result's `passes` marks the discoveries. docs/guides/compare-groups.md describes the rest.
    """
    try:
        StatisticsSettings(permutations=_plain(permutations), threshold=_plain(threshold))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}; got {problem['input']!r}.") from None
    columns = NamedColumns.of(X)
    table, sites, _, _ = columns.split(X, sites)
    features = _numbers(table)
    regions = _regions(features.shape[1], atlas, is_named=bool(columns.feature_names))
    features = _with_gaps(features) if regions else features
    (outcome, labels), given = _outcome(y, case, len(features)), rows_of(features, covariates)
    names, site_of, group_of = sites_and_groups(sites, groups, len(labels), check_groups)
    repeated = np.zeros(len(labels), dtype=bool)
    if len(names) > 1 and (people := shared_codes(filled(features), labels, site_of, None, 0)) is not None:
        repeated = surplus(people, site_of)
    cohorts = {
        str(name): cohort_of(rows, given, outcome, labels, group_of)
        for k, name in enumerate(names)
        if len(rows := np.flatnonzero((site_of == k) & ~repeated))
    }
    design = on_regions(StudyDesign(int(permutations), float(threshold)), regions)
    with simulated_federation(open_setups(cohorts, random_state), engine, masked) as federation:
        found = Journal().persist(federation, lambda: _attempt(federation, design))
    return replace(found, counts=found.counts._replace(repeated=int(repeated.sum())))


def _attempt(federation: Federation, design: StudyDesign) -> Findings:
    coding = code_covariates(federation, schemas_of(federation))
    return find(federation, replace(design, covariates=coding.columns))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _numbers(table: Any) -> np.ndarray:
    with naming_text(table):
        features = check_array(table, dtype=FLOATS, ensure_all_finite=False)
    if np.isinf(features).any():
        raise InputError("X has a value that is not finite. Write a missing value as NaN.")
    return features


def _with_gaps(edges: np.ndarray) -> np.ndarray:
    flat = flat_edges(edges)
    is_telling = flat.any() and np.count_nonzero(edges == 0) - flat.sum() <= _STRAY_ZEROS * edges.size
    return np.where(flat, np.nan, edges) if is_telling else edges


def _regions(n_features: int, spec: Any, *, is_named: bool) -> Regions | None:
    """Without an atlas, named columns are a table's."""
    atlas = None if spec is None else load_atlas(spec)
    if atlas:
        check_edges(atlas.n_regions, n_features)
    elif is_named or (regions_of(n_features) or 0) < _FEWEST_REGIONS:
        return None
    return regions_for(n_features, "edges", atlas_fields(atlas))


def _outcome(y: ArrayLike, case: object, subjects: int) -> tuple[Outcome, np.ndarray]:
    values, places = codes(y, "y", subjects)
    if case is not None and (len(values) != 2 or case not in values.tolist()):
        found = first_few([repr(value) for value in values[:4].tolist()], 3)
        raise InputError(f"case is {case!r}, and y has {found}. Give one of the two values of a diagnosis.")
    if len(values) == 2:
        is_control = [bool(_CONTROL.fullmatch(str(value).strip())) for value in values]
        is_first = is_control == [False, True] if case is None else case == values.tolist()[0]
        return TwoClasses(), np.where(places == (0 if is_first else 1), 1, -1).astype(np.int8)
    if any(isinstance(value, str) for value in values.tolist()) or str(getattr(y, "dtype", "")) == "category":
        raise InputError(f"y has {len(values)} groups. Give two groups, or a number.")
    if not np.isfinite(numbers := values.astype(np.float64)).all():
        raise InputError("y has a value that is not finite. Correct it, or leave its row out.")
    return Continuous(), numbers[places]
