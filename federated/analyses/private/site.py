"""The site's half: reading the cohort, and adding noise to each term before it is masked."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.site.weights import SiteModel
from federated.analyses.private.accounting import UNIT, WHOLE, Budget
from federated.analyses.private.ledger import Ledger
from federated.analyses.private.modes import project
from federated.analyses.private.scores import DEPENDENCE, NoisyScores, scores_from
from federated.analyses.private.statistics import People, exact_term
from federated.analyses.private.training import Noisy
from federated.analyses.saved import check_model_id
from federated.data.cohort import Cohort
from federated.errors import InputError, SubjectError
from federated.features.edges import regions_of
from federated.features.transform import Transform
from federated.outcomes import Continuous, Outcome, TwoClasses
from federated.protocol.arrays import unpack
from federated.protocol.cohort_pb2 import Schema
from federated.protocol.envelope_pb2 import Release
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.protocol.private_pb2 import PrivateOpenRequest, PrivateSaveRequest
from federated.site.own import Alone, largest_weights
from federated.site.privacy.operation import OUT_OF_ORDER
from federated.site.setup import SiteSetup, classes_of

if TYPE_CHECKING:
    from federated.settings.data import DataSettings
    from federated.site.site import Site

_FEW_REPEATS = 0.03  # of a site's scans: too few to flatter a score
_NO_NOISE = 1e-4  # a deviation that moves no interval, and that can still be divided by
_UNUSABLE = "It cannot use its data. The site's log says why."


def with_noise(term: NDArray[np.int64], deviation: float) -> NDArray[np.int64]:
    """OpenDP draws the discrete Gaussian exactly, from random bits that the operating system seeds."""
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return np.array(measurements.make_gaussian(integers, metrics.l2_distance(T="i64"), deviation)(term), "i8")


def check_data(data: "DataSettings") -> None:
    if data.within_sd:
        raise InputError(
            "The private model cannot screen by within_sd, where one person can move the cut past many "
            "others. Give fixed bounds under [data] instead, as in keep = { motion = { max = 0.5 } }."
        )


def predicted(is_number: bool) -> Outcome:
    return Continuous() if is_number else TwoClasses()


def read_cohort(setup: SiteSetup) -> Cohort:
    """The logarithm of correlations needs far fewer steps than they do, and so less noise."""
    if isinstance(setup.source, Cohort):
        return setup.source
    from federated.data.loading import load_cohort

    files = setup.source
    check_data(files.data)
    data = files.data.with_logarithm()
    return load_cohort(data, files.atlas, setup.name, workspace=setup.folder, listing=files.listing)


def schema_of(setup: SiteSetup, cohort: Cohort, with_names: bool = False) -> Schema:
    names = () if setup.files and setup.files.atlas else cohort.public_names
    return Schema(
        n_features=cohort.features.shape[1],
        measure=_measure(setup),
        names_digest=cohort.names_digest,
        gives_names=bool(names),
        feature_names=names if with_names else (),
    )


def _measure(setup: SiteSetup) -> str:
    return setup.files.data.with_logarithm().measure if setup.files else ""


def check_repeats(cohort: Cohort) -> list[str]:
    """The few pairs that look like one person's scans, as strangers' may. Many are refused.

    They cannot be joined unasked, since whether two scans look alike depends on all the others.
    """
    from federated.validation.site.repeats import find_repeats

    first: dict[int, int] = {}
    people = _people_of(cohort)
    pairs = [
        f"{cohort.ids[first[code]]} and {cohort.ids[row]}"
        for row, code in enumerate(find_repeats(cohort.features).tolist())
        if people[first.setdefault(code, row)] != people[row]
    ]
    if len(pairs) > max(2, _FEW_REPEATS * len(cohort.ids)):
        raise InputError(
            f"{len(pairs):,} scans look like repeats of others: {'; '.join(pairs[:10])}. The private model "
            "protects a person only if it is told which scans are theirs. Add a column that gives these the "
            "same value, and name it as `group` under [data]."
        )
    return pairs


def ledger_of(setup: SiteSetup) -> Ledger:
    policy = setup.policy
    return Ledger(setup.ledger, None if policy.simulated else Budget(policy.epsilon_limit))


def _people_of(cohort: Cohort) -> NDArray[np.intp]:
    return np.arange(len(cohort.ids)) if cohort.groups is None else np.unique_inverse(cohort.groups)[1]


def _held_out(cohort: Cohort) -> NDArray[np.bool_]:
    """All of a person's rows are on one side."""
    people = _people_of(cohort)
    return np.isin(people, [] if cohort.held_out is None else people[cohort.held_out])


class PrivateSite:
    def __init__(self, site: "Site") -> None:
        self._site, self._setup = site, site.setup
        self._ledger = ledger_of(site.setup)
        self._cohort: Cohort | None = None
        self._token, self._run = b"", ""
        self._step = 0  # the next one, in this attempt
        self._asked: dict[tuple[bool, int], Query] = {}  # the last of each statistic, by who it was of

    def open(self, request: PrivateOpenRequest) -> Release:
        self._token, self._step = b"", 0
        self._budget, cohort = Budget(request.epsilon, request.delta), self._read()
        predicted(request.is_number).require(cohort.outcome)
        self._is_held_out = _held_out(cohort)
        self._name = self._name_in_ledger(cohort)
        self._token = self._ledger.token(self._name, self._budget, self._setup.study)
        return Release(schema=schema_of(self._setup, cohort, request.feature_names), token=self._token)

    def _read(self) -> Cohort:
        """Whatever is wrong with the data, the coordinator is told the same."""
        if self._cohort is None:
            self._site.policy.check_cohort()
            try:
                cohort = read_cohort(self._setup)
                if self._setup.files and not self._site.approved:  # or else it has been done
                    check_repeats(cohort)
            except InputError as error:
                raise SubjectError(str(error), cause=_UNUSABLE) from None
            self._cohort = cohort
        return self._cohort

    def _name_in_ledger(self, cohort: Cohort) -> str:
        """An approval fixes the data. Without one, other data make another study, which is charged anew."""
        setup = self._setup
        name = hashlib.sha256(ascii((self._budget, setup.study, cohort.ids)).encode())
        name.update(self._is_held_out.tobytes() + _people_of(cohort).tobytes() + cohort.labels.tobytes())
        if setup.study:
            name.update(ascii(setup.folder and setup.folder.name).encode())  # each approval has its own
        elif setup.ledger:
            name.update(np.ascontiguousarray(cohort.features).data)
        return name.hexdigest()[:32]

    def noisy_sum(self, query: Query) -> list[np.ndarray]:
        """A request that fails ends the attempt, which can then only begin again at step 0."""
        expected, self._step = self._step, 0
        run = hashlib.sha256(ascii(sorted(query.tokens.items())).encode()).hexdigest()[:32]
        is_own = self._token and query.tokens.get(self._site.name) == self._token
        if not is_own or self._site.left_out or (query.step and (run, query.step) != (self._run, expected)):
            raise InputError(OUT_OF_ORDER)
        if (query.epsilon, query.delta) != (self._budget.epsilon, self._budget.delta):
            raise InputError("It refuses a sum under another budget than it was opened with.")
        if query.step == 0:
            self._run, self._spent = run, [0, 0]  # shares, of those who train and of those held out
            self._divide(self._read().features)
        side = query.held_out
        self._spent[side] += query.share
        if self._spent[side] > WHOLE:
            raise InputError("It refuses a sum that would take the study past its privacy budget.")
        if query.HasField("modes"):
            self._project(unpack(query.modes))
        people = self._sides[side]
        _check_shapes(query, people.rows.shape[1])
        deviation = self._budget.site_deviation(query.share, self._site.summands.masked_sites)
        request = hashlib.sha256(query.SerializeToString(deterministic=True) + repr(deviation).encode())

        def draw() -> NDArray[np.int64]:
            return with_noise(exact_term(people, query), deviation)

        term = self._ledger.term(self._name, self._token, self._run, query.step, request.digest(), draw)
        self._step, self._asked[side, query.statistic] = query.step + 1, query
        return [term]

    def _project(self, modes: np.ndarray) -> None:
        edges = self._read().features
        regions, count = modes.shape if modes.ndim == 2 else (0, 0)
        if not 0 < count <= regions or regions != regions_of(edges.shape[1]):
            raise InputError("It refuses modes that do not fit its features. Use one atlas everywhere.")
        self._divide(project(edges, modes))

    def _divide(self, rows: np.ndarray) -> None:
        cohort = self._read()
        lots = np.random.default_rng().integers(1 << 62, size=len(rows))
        is_number = isinstance(cohort.outcome, Continuous)
        targets = cohort.labels.astype(np.float64) if is_number else np.where(cohort.labels > 0, 1.0, -1.0)
        everyone = People(rows, targets, _people_of(cohort), lots, is_number)
        order = np.argsort(everyone.person, kind="stable")
        self._sides = [everyone.take(order[self._is_held_out[order] == side]) for side in (False, True)]

    def save(self, request: PrivateSaveRequest) -> list[np.ndarray]:
        check_model_id(request.model_id)
        setup, weights = self._setup, unpack(request.weights).astype(np.float64)
        if not self._token or weights.shape != self._read().features.shape[1:]:
            raise InputError(OUT_OF_ORDER)
        if setup.folder and (files := setup.files):
            from federated.data.fingerprints import write_trained

            cohort = self._read()
            model = saved_model(
                request.model_id,
                np.append(weights, request.intercept),
                self._budget,
                Schema(
                    measure=_measure(setup),
                    names_digest=cohort.names_digest,
                    feature_names=cohort.public_names,
                ),
                files.atlas.centres if files.atlas else None,
                (request.target_mean, request.target_scale) if request.target_scale else None,
                request.deviations if len(request.deviations) == len(weights) else (),
            )
            replace(model, settings=model.settings | {"classes": classes_of(files.data)}).save(setup.folder)
            write_trained(setup.folder, request.model_id, cohort.features[~self._is_held_out])
        return []

    def own_result(self, request: PrivateSaveRequest) -> dict[str, Any]:
        """The site's own terms of the study's scores, without their noise. They stay at the site."""
        cohort = replace(self._read(), held_out=self._is_held_out)
        scores = {
            name: asdict(self._exact_scores(side))
            for side, name in ((False, "trained"), (True, "held_out"))
            if len(self._sides[side].rows)
        }
        weights = largest_weights(self._site, cohort, unpack(request.weights), measure=_measure(self._setup))
        described = Alone(self._site, cohort).described(cohort.outcome, request.model_id)
        return described | {"scores": scores, "weights_are": "common", "weights": weights}

    def _exact_scores(self, held_out: bool) -> NoisyScores:
        people = self._sides[held_out]
        calls, ranks = (
            self._asked[held_out, each]
            for each in (Query.ERRORS if people.is_number else Query.CALLS, Query.RANKS)
        )
        exact = [Noisy(exact_term(people, query) / UNIT, _NO_NOISE) for query in (calls, ranks)]
        reach = (calls.high - calls.low) / 2 if people.is_number else None
        return scores_from(exact[0], exact[1], ranks.blocks, reach, 1 if held_out else DEPENDENCE)


def saved_model(
    model_id: str,
    model: np.ndarray,
    budget: Budget,
    schema: Schema,
    centres: np.ndarray | None,
    target: tuple[float, float] | None,
    deviations: Sequence[float],
) -> SiteModel:
    """`model` is the weights and then the intercept. It is of no site, and so serves at any.

    `target` is the mean and the deviation of a number.
    """
    about = {"loss": "squared", **Continuous(*target).describe()} if target else {"class_weight": "balanced"}
    return SiteModel(
        model_id=model_id,
        weights=model[:-1],
        intercept=float(model[-1]),
        settings={"epsilon": budget.epsilon, "delta": budget.delta, **about},
        measure=schema.measure,
        names_digest=schema.names_digest,
        centres=centres,
        transform=Transform(
            feature_names=tuple(schema.feature_names), spreads=np.array(deviations) if deviations else None
        ),
    )


def _check_shapes(query: Query, width: int) -> None:
    """NumPy's own objections to other shapes could depend on the number of rows."""
    arrays = [] if query.statistic == Query.COUNTS else [query.centre, query.scale]
    if query.statistic not in (Query.COUNTS, Query.LENGTHS, Query.ROWS):
        arrays.append(query.weights)
    is_path = not query.step_sizes or query.path.shape == [len(query.step_sizes), width]
    if not is_path or any(array.shape != [width] for array in arrays):
        raise InputError("It refuses a request whose arrays do not fit its features.")
