"""A site's answers to the requests in statistics.proto."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from federated.analyses.statistics import columns
from federated.analyses.statistics.heterogeneity import Estimates
from federated.analyses.statistics.permutation import Quantiser, Shuffler, batch_size
from federated.analyses.statistics.regression import Counts, Floats, Sample
from federated.data.cohort import Cohort
from federated.errors import InputError
from federated.features.covariates import codings
from federated.features.edges import regions_of
from federated.outcomes import TwoClasses
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Release
from federated.protocol.fixed_point import SMALL
from federated.protocol.statistics_pb2 import EstimatesRequest, PermutationRequest, StatisticsRequest
from federated.site.privacy.operation import OUT_OF_ORDER, UNKNOWN, shaped
from federated.site.privacy.policy import Withheld
from federated.validation.site.draws import generator
from federated.validation.site.grouping import Grouping
from federated.validation.site.shared_people import counted_elsewhere

if TYPE_CHECKING:
    from federated.site.site import Site

Step = TypeVar("Step")

_MOST_LEVERAGE = 0.8  # beyond which a sum is mostly one subject's features


class SiteStatistics:
    """What a site keeps between the steps. Each step needs those before it in statistics.proto."""

    def __init__(self, site: "Site") -> None:
        self._site = site
        self._least = 1 if site.policy.simulated else site.policy.min_count
        self._sample: Sample | None = None
        self._own: Estimates | None = None
        self._patterns: np.ndarray | None = None
        self._shuffler: Shuffler | None = None

    def sums(self, request: StatisticsRequest) -> list[np.ndarray]:
        match request.WhichOneof("kind"):
            case "begin":
                return self._begin(np.array(request.begin.networks, dtype=np.intp))
            case "squares":
                return [self._rescaled(request.squares.exponents).squares()]
            case "products":
                return self._products(request.products)
            case "patterns":
                return self._pattern_sums(unpack(request.patterns))
            case "scores":
                scores, *weights = _needed(self._sample).group_scores(
                    self._by_term(request.scores.coefficients), self._by_term(request.scores.contrast)
                )
                return [scores, *(each[_needed(self._patterns)] for each in weights)]
            case "random_effects":
                given = request.random_effects
                arrays = map(self._by_column, (given.tau2, given.centre, given.variance))
                return [_needed(self._own).random_sums(*arrays)]
            case "null_moments":
                return self._null_moments(request.null_moments)
        raise InputError(UNKNOWN)

    def permuted_sums(self, request: PermutationRequest) -> list[np.ndarray]:
        sample = _needed(self._sample)
        match request.WhichOneof("kind"):
            case "scales":
                _needed(self._shuffler).scale(self._by_column(request.scales))
                return []
            case "batch":
                batch, size = request.batch, batch_size(sample.values.shape[1])
                if batch.first % size or batch.count > size:  # which would be further permutations
                    raise InputError(OUT_OF_ORDER)
                rng = generator(self._site.setup.secret, f"statistics: permutations from {batch.first}")
                return _needed(self._shuffler).sums(batch.count, Quantiser(batch.sites), rng)
        raise InputError(UNKNOWN)

    def estimates(self, request: EstimatesRequest) -> Release:
        own, least = _needed(self._own), self._site.policy.min_count
        if _unusual(_needed(self._sample).design)[0] < least:
            raise Withheld(f"fewer than {least} subjects in a class" if least > 1 else "one outcome for all")
        chosen = _checked_columns(np.array(request.columns, dtype=np.intp), len(own.values))
        return Release(estimates=pack(np.stack(own)[:, chosen]))

    def _begin(self, networks: np.ndarray) -> list[np.ndarray]:
        site, cohort, rows = self._site, self._site.cohort, self._site.preparer.columns.rows
        if len(networks) not in (0, regions_of(cohort.features.shape[1])):
            raise InputError("It refuses networks that do not fit its features.")
        covariates = np.zeros((len(cohort.labels), 0)) if rows.covariates is None else rows.covariates
        has_classes = isinstance(cohort.outcome, TwoClasses)
        tested = cohort.labels > 0 if has_classes else cohort.labels
        design = np.column_stack([tested, covariates]).astype(float)
        trains = site.evaluation.trains
        is_complete = ~np.isnan(design).any(axis=1)
        is_elsewhere = counted_elsewhere(site.setup.folder if site.policy.simulated else None, len(design))
        used = trains & is_complete & ~is_elsewhere
        used &= used.sum() >= self._least
        values = self._values(used, networks)
        self._sample = sample = Sample(values, design[used], self._groups()[used])
        self._exponents = np.zeros(values.shape[1], dtype=np.int32)
        self._own = self._patterns = self._shuffler = None
        counts = Counts(
            subjects=used.sum(),
            cases=int(design[used, 0].sum()) if has_classes else 0,
            sites=used.any(),
            groups=len(sample.sizes),
            pairs=sample.pairs,
            incomplete=np.sum(trains & ~used & ~is_elsewhere),
            repeated=int(np.sum(trains & is_elsewhere)),
            with_gaps=sample.gaps.any(axis=1).sum(),
            min_count=self._least,
        )
        gram = (sample.design.T @ sample.design).ravel()
        return [
            np.array(counts, dtype=np.int64),
            _unusual(design[used]),
            codings(covariates[trains], rows.covariates_in_words),
            *np.split(gram, range(SMALL, gram.size, SMALL)),  # masked sums of small arrays are exact
        ]

    def _values(self, used: np.ndarray, networks: np.ndarray) -> Floats:
        source, values = self._site.setup.source, self._site.cohort.features[used].astype(np.float64)
        if not isinstance(source, Cohort) and (source.atlas or source.measure != "features"):
            values[columns.flat_edges(values)] = np.nan
        if len(networks):
            values = columns.with_network_means(values, networks)
        if self._least > 1:
            columns.widen_gaps(values, self._least, generator(self._site.setup.secret, "statistics: gaps"))
        return values

    def _groups(self) -> np.ndarray:
        cohort = self._site.cohort
        if (features := columns.filled(cohort.features)) is cohort.features:
            return self._site.evaluation.grouping.codes
        return Grouping(replace(cohort, features=features)).codes

    def _rescaled(self, exponents: Array) -> Sample:
        sample = _needed(self._sample)
        if exponents.shape:
            wanted = self._by_column(exponents).astype(np.int32)
            sample.rescale(columns=np.ldexp(1.0, wanted - self._exponents))
            self._exponents = wanted
        return sample

    def _products(self, request: StatisticsRequest.Products) -> list[np.ndarray]:
        if self._own:
            raise InputError(OUT_OF_ORDER)
        sample = self._rescaled(request.exponents)
        terms = sample.design.shape[1]
        sample.rescale(terms=shaped(request.units, terms))
        leverage = np.einsum("is,is->i", sample.design @ shaped(request.inverse, terms, terms), sample.design)
        if self._least > 1 and (leverage > _MOST_LEVERAGE).any():
            raise InputError(
                "One of its subjects stands so far from all others, in the outcome or the covariates, that "
                "the sums would show their features. Look for a wrong value with `federated check`, or "
                "use fewer covariates."
            )
        own = Estimates.of(sample.own_fit(request.dependent))
        self._own = own = own._replace(weights=own.weights * (_unusual(sample.design)[0] >= self._least))
        # Their sum over sites is equal for two columns only if every site treats them alike.
        kinds = 2 * sample.pattern_of + (own.weights > 0)
        rng = generator(self._site.setup.secret, "statistics: patterns")
        marks = rng.integers(1 << 54, size=kinds.max() + 1)
        return [sample.products(), marks[kinds], *own.fixed_sums()]

    def _pattern_sums(self, chosen: np.ndarray) -> list[np.ndarray]:
        sample, own = _needed(self._sample), _needed(self._own)
        self._patterns = _checked_columns(chosen, len(sample.pattern_of))
        *counts, gram = (each[sample.pattern_of[chosen]] for each in sample.patterns())
        first, second = np.tril_indices(gram.shape[1])
        return [np.array([*counts, own.weights[chosen] > 0], dtype=np.int32), gram[:, first, second]]

    def _null_moments(self, request: StatisticsRequest.NullMoments) -> list[np.ndarray]:
        sample, patterns = _needed(self._sample), _needed(self._patterns)
        contrast = shaped(request.contrast, sample.design.shape[1])
        self._shuffler = own = Shuffler(sample, self._by_term(request.coefficients), contrast)
        if not request.permuted:
            return [np.array([own.variances(), own.third_moments()], dtype=np.float32)]
        spread = own.variances() if request.dependent else own.expected_information(patterns)
        return [np.array([own.squares]), spread]

    def _by_column(self, array: Array) -> np.ndarray:
        return shaped(array, _needed(self._sample).values.shape[1])

    def _by_term(self, array: Array) -> np.ndarray:
        sample = _needed(self._sample)
        return shaped(array, sample.values.shape[1], sample.design.shape[1])


def _unusual(design: Floats) -> np.ndarray:
    """For each term, the subjects who do not have its commonest value."""
    commonest = [np.unique(term, return_counts=True)[1].max(initial=0) for term in design.T]
    return len(design) - np.array(commonest, dtype=np.int64)


def _needed(step: Step | None) -> Step:
    if step is None:
        raise InputError(OUT_OF_ORDER)
    return step


def _checked_columns(chosen: np.ndarray, n_columns: int) -> np.ndarray:
    is_listing = chosen.ndim == 1 and chosen.dtype.kind == "i" and len(chosen) <= n_columns
    if not (is_listing and ((chosen >= 0) & (chosen < n_columns)).all()):
        raise InputError("It refuses a request for columns that it does not have.")
    return chosen
