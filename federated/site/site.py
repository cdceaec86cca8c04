"""One site. Every byte that leaves it is returned by `Site.answer`."""

import json
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError, SubjectError
from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import Census, OpenRequest, Schema
from federated.protocol.counts import CohortCounts
from federated.protocol.envelope_pb2 import Failure, Release, Reply, Request
from federated.protocol.layout import FINAL
from federated.protocol.weights_pb2 import SaveRequest
from federated.site.cohort import Cohort
from federated.site.evaluation import Evaluation
from federated.site.setup import SiteSetup
from federated.site.solver import SiteSolver, Solution
from federated.site.summands import Summands
from federated.site.weights import SiteModel


class Site:
    def __init__(self, setup: SiteSetup, threads: int = 1) -> None:
        self.name = setup.name
        self.solutions: dict[int, Solution] = {}  # by problem key, of fits outside a search
        self._setup = setup
        self._threads = threads
        self._summands = Summands(setup.name, setup.identity)
        self._screening: np.ndarray | None = None

    def answer(self, message: bytes) -> bytes:
        try:
            reply = self._reply(Request.FromString(message))
        except Exception as error:
            reply = Reply(failure=self._failure(error))
        return reply.SerializeToString() if isinstance(reply, Reply) else reply

    def size(self) -> float:
        """How many numbers the site holds; infinite while it has yet to read its files. Not a message."""
        cohort = self.__dict__.get("_cohort", self._setup.source)
        return cohort.features.size if isinstance(cohort, Cohort) else np.inf

    def _reply(self, request: Request) -> Reply | bytes:
        policy = self._setup.policy
        policy.check(request)
        match request.WhichOneof("kind"):
            case "masking":
                return self._summands.handle(request.masking)
            case "solver":
                return self._summands.reply(self._solver.handle(request.solver))
            case "screening":
                return self._summands.reply([self._screening_sums()])
            case "open":
                return self._summands.reply([self._open(request.open)])
            case "search":
                return self._summands.reply(self._evaluation.start_search(request.search))
            case "grid":
                return self._summands.reply(self._evaluation.grid(request.grid))
            case "resample":
                return self._summands.reply(self._evaluation.resample(request.resample))
            case "tally":
                return self._summands.reply(self._evaluation.tally(request.tally))
            case "save":
                return self._summands.reply([self._save(request.save)])
            case "schema":
                return Reply(release=Release(schema=self._schema()))
            case "census" if policy.site_figures:
                return Reply(release=Release(census=self._census()))
            case "site_scores" if policy.site_figures:
                return Reply(release=self._evaluation.site_scores(request.site_scores))
            case "weights" if policy.weights:
                final = self.solutions[FINAL]
                return Reply(release=Release(weights=pack(np.append(final.weights, final.intercept))))
            case "census" | "site_scores" | "weights":
                return Reply(release=Release(withheld="the site's policy"))
        raise InputError("It does not know this request. Install the same release of federated everywhere.")

    def _failure(self, error: Exception) -> Failure:
        """The text of an error may hold an id, a value or a file name, so it goes only to the site's log."""
        if log := self._setup.log:
            detail = (
                f"{error}\n" if isinstance(error, InputError) else "".join(traceback.format_exception(error))
            )
            with suppress(OSError):
                log.parent.mkdir(parents=True, exist_ok=True)
                with log.open("a", encoding="utf-8", errors="backslashreplace") as file:
                    file.write(detail)
        if isinstance(error, InputError):
            cause = error.cause if isinstance(error, SubjectError) else str(error)
            return Failure(cause=cause.encode(errors="replace").decode(), is_input_error=True)
        return Failure(cause=f"Unexpected {type(error).__name__}; the site's log has the detail.")

    @cached_property
    def _cohort(self) -> Cohort:
        source = self._setup.source
        if isinstance(source, Cohort):
            return source
        from federated.site.data import load_cohort

        return load_cohort(
            source.data, source.atlas, self.name, workspace=self._setup.folder, screening=self._screening
        )

    @cached_property
    def _evaluation(self) -> Evaluation:
        return Evaluation(self._cohort, self._setup.policy.min_count, self._setup.secret)

    @cached_property
    def _solver(self) -> SiteSolver:
        return SiteSolver(
            self._cohort.features,
            training_labels=self._evaluation.training_labels,
            deliver=_keeper(self._evaluation, self.solutions),
            threads=self._threads,
        )

    def _screening_sums(self) -> np.ndarray:
        source = self._setup.source
        if isinstance(source, Cohort):
            return np.zeros((0, 3))
        from federated.site.data import screening_sums

        sums = screening_sums(source.data, self.name)
        if ((sums[:, 0] > 0) & (sums[:, 0] < self._setup.policy.min_count)).any():
            raise InputError(
                f"Fewer than {self._setup.policy.min_count} of its subjects have a value in a column under "
                "within_sd, so their sum would tell too much. Leave that column or the site out, or lower "
                "min_count under [privacy]."
            )
        return sums

    def _open(self, request: OpenRequest) -> np.ndarray:
        if request.HasField("screening"):
            self._screening = unpack(request.screening)
        least = max(self._setup.policy.min_count, 1)
        if self._evaluation.trains.sum() < least:
            raise InputError(
                f"It has fewer than {least} training subjects, the least that it may report on. Leave the "
                "site out, or lower min_count under [privacy]. `federated check` shows who is out and why."
            )
        return self._counts()

    def _counts(self) -> NDArray[np.int64]:
        cohort, trains = self._cohort, self._evaluation.trains
        subjects, cases = int(trains.sum()), int((cohort.labels[trains] > 0).sum())
        counts = CohortCounts(
            subjects=subjects,
            cases=cases,
            held_out=len(trains) - subjects,
            excluded=sum(cohort.excluded.values()),
            with_flat_regions=cohort.with_flat_regions,
            one_class_sites=cases in (0, subjects),
        )
        return np.array(counts, dtype=np.int64)

    def _save(self, request: SaveRequest) -> np.ndarray:
        if not re.fullmatch(r"[a-z0-9-]{1,64}", request.model_id):
            raise InputError("It refuses a model id that is not lower-case letters, digits and hyphens.")
        final, source = self.solutions[FINAL], self._setup.source
        files = None if isinstance(source, Cohort) else source
        if self._setup.folder:
            SiteModel(
                site=self.name,
                model_id=request.model_id,
                weights=final.weights,
                intercept=float(final.intercept),
                settings=json.loads(request.description),
                measure=files.measure if files else None,
                names_digest=self._cohort.names_digest,
                centres=files.atlas.centres if files and files.atlas else None,
            ).save(self._setup.folder)
        return np.array([np.count_nonzero(final.weights)], dtype=np.int64)

    def _schema(self) -> Schema:
        return Schema(n_features=self._cohort.features.shape[1], names_digest=self._cohort.names_digest)

    def _census(self) -> Census:
        return Census(counts=pack(self._counts()), excluded=self._cohort.excluded)


def _keeper(evaluation: Evaluation, solutions: dict[int, Solution]) -> Callable[[int, Solution], None]:
    """Of a search's hundreds of fits only predictions and supports are kept; any other fit is kept whole."""

    def keep(key: int, solution: Solution) -> None:
        if key == FINAL or evaluation.search is None:
            solutions[key] = solution
        evaluation.record(key, solution.weights, solution.decision)

    return keep
