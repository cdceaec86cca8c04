"""The coordinator's half: from the sums of statistics.proto to the findings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from federated.analyses.statistics import permutation
from federated.analyses.statistics.columns import network_pairs
from federated.analyses.statistics.findings import Component, Findings, Forest, Heterogeneity, Tests
from federated.analyses.statistics.heterogeneity import PLOTTED, FixedEffect
from federated.analyses.statistics.regression import (
    Counts,
    EdgewiseFit,
    Floats,
    Patterns,
    are_dependent,
    contrast_of,
    false_discovery_rate,
    inverse_of_covariates,
    two_sided_p,
)
from federated.coordinator.federation import Federation
from federated.coordinator.sums import MALFORMED
from federated.errors import InputError, SiteError
from federated.features.covariates import clash, label
from federated.progress import Progress, no_progress
from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.statistics_pb2 import EstimatesRequest, PermutationRequest, StatisticsRequest

_WIDEST = 2.0**24  # ratio of two columns' sums of squares, beyond which a masked sum would blur the smaller
_RESCALINGS = 8  # each brings columns a factor of 2⁶⁰ or so closer
_MOST_NUMBERS = 1 << 26  # in the patterns' Gram matrices
_FITTING, _PERMUTING = "Fitting every feature", "Permutations"


@dataclass(frozen=True)
class StudyDesign:
    """What is tested, and how."""

    permutations: int
    threshold: float
    regions: int = 0  # if the features are edges
    networks: Sequence[str] = ()
    network_of: Sequence[int] = ()  # each region
    covariates: Sequence[str] = ()  # the one that each column of covariates is of
    is_capped: bool = False  # at as many permutations as there are subjects


class _Fitted(NamedTuple):
    """In working units, in which every term and column has a deviation near 1."""

    counts: Counts
    gram: Floats  # of all subjects
    fit: EdgewiseFit
    pattern_of: np.ndarray
    outcome_unit: float
    scales: Floats  # from an estimate to the user's units
    heterogeneity: Heterogeneity

    @property
    def dependent(self) -> bool:
        return are_dependent(self.counts.subjects, self.counts.pairs)

    @property
    def inverse(self) -> Floats:
        return inverse_of_covariates(self.gram, self.gram.diagonal())[0]


class _Corrected(NamedTuple):
    q: Floats
    p_fwe: Floats | None = None
    components: list[Component] | None = None


def find(federation: Federation, design: StudyDesign, progress: Progress = no_progress) -> Findings:
    """The sites have opened their cohorts, and agreed on the covariates."""
    progress(_FITTING, 0, 1)
    model = _fit(federation, design)
    progress(_FITTING, 1, 1)
    pairs = network_pairs(np.array(design.network_of, dtype=np.intp))[0].T
    n_features = len(model.scales) - len(pairs)
    if design.is_capped:
        design = replace(design, permutations=min(design.permutations, model.counts.subjects))
    if design.permutations:
        corrected = _permute(federation, model, design, n_features, progress)
    else:
        corrected = _approximate(federation, model, n_features)
    features = _tests(model, corrected, slice(n_features))
    plotted = features.ranking()[:PLOTTED]
    site_estimates, withheld = _site_estimates(federation, plotted, model.scales[plotted])
    return Findings(
        **{name: getattr(features, name) for name in Tests.__dataclass_fields__},
        counts=model.counts,
        dependent=model.dependent,
        permutations=design.permutations,
        threshold=design.threshold,
        components=corrected.components,
        networks=_tests(model, corrected, slice(n_features, None)) if len(pairs) else None,
        network_pairs=[(design.networks[a], design.networks[b]) for a, b in pairs],
        plotted=plotted,
        site_estimates=site_estimates,
        withheld=withheld,
    )


def _ask(federation: Federation, **kind: Any) -> list[np.ndarray]:
    return federation.total(Request(statistics=StatisticsRequest(**kind)), like_last=False)


def _fit(federation: Federation, design: StudyDesign) -> _Fitted:
    ask = partial(_ask, federation)
    totals, unusual, codings, *parts = ask(begin={"networks": design.network_of})
    counts, gram = Counts(*totals.tolist()), np.concatenate(parts).reshape(len(unusual), -1)
    units = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal() / max(counts.subjects, 1), 1))
    gram = gram / units / units[:, None]
    if problem := clash(codings, design.covariates):
        raise InputError(f"{problem} Write it in one way at every site.")
    _check_few(unusual, math.ceil(counts.min_count / federation.n_sites), design.covariates)
    _check_testable(counts, gram)
    dependent = are_dependent(counts.subjects, counts.pairs)
    exponents, squares = _squares(federation, counts.subjects)
    inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
    arrays = {"exponents": pack(exponents), "units": pack(units), "inverse": pack(inverse)}
    products, marks, *meta = ask(products=arrays | {"dependent": dependent})
    _, chosen, pattern_of = np.unique(marks, return_index=True, return_inverse=True)
    if len(chosen) * gram.size > _MOST_NUMBERS:
        raise InputError(
            f"There are {len(chosen):,} patterns of missing values and {len(gram) - 1} columns of "
            "covariates, too many together. Merge categories, or leave out the subjects with the most gaps."
        )
    (subjects, sites, groups, estimates), triangles = ask(patterns=pack(chosen.astype(np.int32)))
    grams, (first, second) = np.empty((len(chosen), *gram.shape)), np.tril_indices(len(gram))
    grams[:, first, second] = grams[:, second, first] = triangles
    fit = EdgewiseFit.of(Patterns(subjects, sites, groups, grams), pattern_of, products, squares)
    if dependent:
        scores, *weights = ask(
            scores={"coefficients": pack(fit.coefficients), "contrast": pack(fit.contrast)}
        )
        fit = fit.clustered(np.stack([scores, *(each[pattern_of] for each in weights)]))
    fixed, scales = FixedEffect.of(estimates[pattern_of], meta), np.ldexp(1 / units[0], exponents)
    arrays = {name: pack(getattr(fixed, name).astype(np.float32)) for name in ("tau2", "centre", "variance")}
    estimate, error = fixed.random_effects(*ask(random_effects=arrays))
    tau2 = np.where(np.isnan(fixed.q), np.nan, fixed.tau2 * scales**2)
    spread = Heterogeneity(estimates[pattern_of], fixed.q, tau2, estimate * scales, error * scales)
    return _Fitted(counts, gram, fit, pattern_of, units[0], scales, spread)


def _check_few(unusual: np.ndarray, least: int, covariates: Sequence[str]) -> None:
    for term in np.flatnonzero((unusual > 0) & (unusual < least)).tolist():
        what = label(covariates, term - 1) if term else "The outcome"
        raise InputError(
            f"{what} sets fewer than {least} subjects apart from the others at their sites, so its sums "
            f"would show their features. {'Remove it from covariates' if term else 'Add subjects'}."
        )


def _check_testable(counts: Counts, gram: Floats) -> None:
    inverse, rank = inverse_of_covariates(gram, gram.diagonal())
    dependent = are_dependent(counts.subjects, counts.pairs)
    units, noun = (counts.groups, "independent groups") if dependent else (counts.subjects, "subjects")
    if units <= counts.sites + rank + 1:
        incomplete = f" ({counts.incomplete:,} more lack a covariate)" * bool(counts.incomplete)
        raise InputError(
            f"There are {units:,} {noun}{incomplete}, too few to fit {counts.sites} sites' offsets, {rank} "
            "covariates and the outcome. Use fewer covariates"
            + ", and check that a group is a family or a person, not a scanner or a site" * dependent
            + "."
        )
    if not gram[0, 0]:
        raise InputError(
            "The outcome varies within no site, so its effect cannot be told from the sites' differences. "
            "Add a site that has both cases and controls, or several values of the outcome."
        )
    if contrast_of(gram, inverse) @ gram[0] <= 1e-10 * gram[0, 0]:
        raise InputError("The covariates give the outcome exactly. Remove the one that repeats it.")


def _squares(federation: Federation, subjects: int) -> tuple[np.ndarray, Floats]:
    """The powers of two that bring the columns' deviations near 1, and their sums of squares after that."""
    request, exponents = dict[str, Any](), np.int32(0)
    for _ in range(_RESCALINGS):
        (squares,) = _ask(federation, squares=request)
        further = np.frexp(np.sqrt(squares / subjects))[1]
        exponents = exponents + further
        if squares.max() <= _WIDEST * squares.min(initial=np.inf, where=squares > 0):
            break
        request = {"exponents": pack(exponents)}
    return np.asarray(exponents), np.ldexp(squares, -2 * further)


def _null_moments(federation: Federation, model: _Fitted, *, permuted: bool) -> list[np.ndarray]:
    contrast = contrast_of(model.gram, model.inverse)
    arrays = {"coefficients": pack(model.fit.null_coefficients), "contrast": pack(contrast)}
    return _ask(federation, null_moments=arrays | {"dependent": model.dependent, "permuted": permuted})


def _approximate(federation: Federation, model: _Fitted, n_features: int) -> _Corrected:
    """What permutations would give, from their variance and skewness."""
    fit, (variances, cubes) = model.fit, _null_moments(federation, model, permuted=False)[0].astype(float)
    deviations = np.sqrt(np.where(np.isnan(fit.t) | (variances <= 0), np.nan, variances))
    if model.dependent:
        size = np.abs(fit.estimate * fit.information)
    else:  # from the normal quantile of t, so that symmetric features with one variance keep their p
        freedom = np.maximum(fit.subjects - model.counts.sites, fit.df + 1)
        quantile = -special.ndtri(two_sided_p(fit.t, fit.df) / 2)
        size = quantile * np.sqrt(fit.information * fit.null_squares / freedom)
    p = permutation.skewed_p(size / deviations, cubes / deviations**3)
    return _Corrected(np.hstack([false_discovery_rate(family) for family in np.split(p, [n_features])]))


def _permute(
    federation: Federation, model: _Fitted, design: StudyDesign, n_features: int, progress: Progress
) -> _Corrected:
    def ask(**kind: Any) -> list[np.ndarray]:
        return federation.total(Request(permutation=PermutationRequest(**kind)))

    progress(_PERMUTING, 0, design.permutations)
    fit, inverse, steps = model.fit, model.inverse, permutation.Quantiser(federation.n_sites)
    (squares,), spread = _null_moments(federation, model, permuted=True)
    df = np.where(np.isnan(fit.t), np.nan, fit.groups if model.dependent else fit.subjects) - fit.parameters
    if model.dependent:
        deviations = np.sqrt(np.where(np.isnan(df) | (spread <= 0), np.nan, spread))
        observed = np.abs(fit.estimate * fit.information / deviations)
    else:
        deviations = np.sqrt(spread[model.pattern_of] * fit.null_squares / (df + 1))
        observed = np.abs(permutation.t_as_statistic(fit.t, df))
    ask(scales=pack(np.nan_to_num(1 / (steps.size * deviations)).astype(np.float32)))
    threshold = permutation.t_as_statistic(design.threshold, df[:n_features]).astype(np.float32)
    nulls, extents = [permutation.NullDistribution() for _ in ("features", "networks")], []
    size = permutation.batch_size(len(df))
    for first in range(0, design.permutations, size):
        count = min(size, design.permutations - first)
        words, products = ask(batch={"first": first, "count": count, "sites": steps.sites})
        # The covariates explain a little of a shuffled contrast by chance, and only the rest counts.
        left = 1 - np.einsum("bs,st,bt->b", products[:count], inverse, products[:count]) / squares
        sizes = np.abs(steps.unpack(words)[:count])
        sizes /= np.sqrt(np.maximum(left, 1e-3), dtype=np.float32)[:, None]
        for each, family in zip(nulls, np.hsplit(sizes, [n_features]), strict=True):
            each.add(family)
        if design.regions:
            beyond = sizes[:, :n_features] > threshold
            extents += permutation.largest_components(beyond, design.regions).tolist()
        progress(_PERMUTING, first + count, design.permutations)
    # A permutation that ties with the data must count, however it was rounded.
    reached = np.split(np.minimum(observed, permutation.LARGEST) - 1.5 * steps.size, [n_features])
    p_fwe, q = np.hstack([each.corrected(family) for each, family in zip(nulls, reached, strict=True)])
    if not design.regions:
        return _Corrected(q, p_fwe)
    _, edges, labels = permutation.components(observed[None, :n_features] > threshold, design.regions)
    found = sorted((edges[labels == each] for each in np.unique(labels)), key=len, reverse=True)
    p = permutation.permutation_p(np.array([len(each) for each in found]), np.array(extents))
    return _Corrected(q, p_fwe, [*map(Component, found, p.tolist())])


def _tests(model: _Fitted, corrected: _Corrected, part: slice) -> Tests:
    fit = model.fit
    sizes = fit.cohens_d(1 / model.outcome_unit) if model.counts.cases else fit.partial_r()
    figures = (fit.estimate * model.scales, np.sqrt(fit.variance) * model.scales, fit.df, *sizes)
    estimate, error, df, effect, low, high = (
        np.where(np.isnan(fit.t), np.nan, each)[part] for each in figures
    )
    spread = Heterogeneity(**{name: values[part] for name, values in vars(model.heterogeneity).items()})
    p_fwe, q = None if corrected.p_fwe is None else corrected.p_fwe[part], corrected.q[part]
    return Tests(fit.subjects[part], estimate, error, df, effect, low, high, spread, p_fwe, q)


def _site_estimates(
    federation: Federation, columns: np.ndarray, scales: Floats
) -> tuple[dict[str, Forest], dict[str, str]]:
    given, withheld = {}, {}
    request = Request(estimates=EstimatesRequest(columns=columns.tolist()))
    for name, release in federation.releases(request).items():
        if release.HasField("withheld"):
            withheld[name] = release.withheld
        elif release.estimates.shape != [2, len(columns)]:
            raise SiteError({name: MALFORMED})
        else:
            values, weights = unpack(release.estimates)
            values, weights = np.where(weights > 0, [values, weights], np.nan)
            given[name] = Forest(values * scales, scales / np.sqrt(weights))
    return given, withheld
