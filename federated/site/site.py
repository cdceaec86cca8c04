"""One site. Every byte that leaves it is returned by `Site.answer`."""

import json
import re
import traceback
from contextlib import suppress
from functools import cached_property

import numpy as np
from google.protobuf.message import DecodeError

from federated.errors import InputError, SubjectError
from federated.maths.products import scatter
from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import Census, OpenRequest, Schema
from federated.protocol.counts import CohortCounts, TallyCounts
from federated.protocol.envelope_pb2 import Failure, Release, Reply, Request
from federated.protocol.scoring_pb2 import AsNewSiteRequest, TallyRequest
from federated.protocol.solver_pb2 import SolverRequest
from federated.protocol.weights_pb2 import SaveRequest
from federated.site.adherence import Adherence
from federated.site.audit import Audit
from federated.site.cohort import Cohort
from federated.site.evaluation import Evaluation
from federated.site.fits import Fits
from federated.site.limits import check_limits
from federated.site.pinned import PinnedTotals
from federated.site.policy import OUTPUT_OF, UNKNOWN, Withheld
from federated.site.preparation import Preparer
from federated.site.setup import SiteSetup
from federated.site.small_counts import coarse_census, coarse_scores, has_both_classes
from federated.site.solver import SiteSolver
from federated.site.summands import Summands
from federated.site.weights import SiteModel


class Site:
    def __init__(self, setup: SiteSetup, threads: int = 1) -> None:
        self.name = setup.name
        self._setup = setup
        self._threads = threads
        self._summands = Summands(setup.name, setup.identity)
        self._screening: np.ndarray | None = None
        self._is_open = False
        self._solver: SiteSolver | None = None  # of the features as they are now
        study = setup.identity.study if setup.identity else b""
        self._roster = setup.identity.roster if setup.identity else None
        approved = setup.policy.approved
        self._adherence = Adherence(approved, self._roster) if approved else None
        self._pinned = PinnedTotals(setup.folder, study)
        self._audit = Audit(setup.audit, study)

    def answer(self, message: bytes) -> bytes:
        kind = ""
        try:
            request = Request.FromString(message)
            kind = request.WhichOneof("kind") or ""
            self._admit(request, message)
            reply = self._reply(request)
        except Withheld as reason:
            reply = Reply(release=Release(withheld=str(reason)))
        except DecodeError:
            reply = Reply(failure=self._failure(InputError("It refuses a message that is not a request.")))
        except Exception as error:
            reply = Reply(failure=self._failure(error))
        return self._audit.send(kind, reply)

    def size(self) -> float:
        """How many numbers the site holds; infinite while it has yet to read its files. Not a message."""
        cohort = self._cohort if self._is_open else self._setup.source
        return cohort.features.size if isinstance(cohort, Cohort) else np.inf

    def _admit(self, request: Request, message: bytes) -> None:
        """A request that is refused here changes nothing at the site."""
        check_limits(request)
        self._setup.policy.check(request, self._roster)
        output = OUTPUT_OF.get(request.WhichOneof("kind") or "")
        if self._adherence:
            if not (self._is_open or (output and output.before_open)):
                raise InputError("It refuses this before it has checked its cohort. Run the study again.")
            self._adherence.check(request)
        if not (output and output.is_release):  # which only some sites may get as far as here
            self._summands.hear(request, message)

    def _reply(self, request: Request) -> Reply | bytes:
        match request.WhichOneof("kind"):
            case "masking":
                return self._summands.handle(request.masking)
            case "schema":
                return Reply(release=Release(schema=self._schema()))
            case "census":
                return Reply(release=Release(census=self._census()))
            case "site_scores":
                return Reply(release=self._site_scores(request.site_scores))
            case "weights":
                return Reply(release=self._weights())
        return self._summands.reply(self._terms(request))

    def _terms(self, request: Request) -> list[np.ndarray]:
        """The site's part in a sum."""
        sits_out = request.sits_out == self.name != ""
        match request.WhichOneof("kind"):
            case "screening":
                return [self._screening_sums()]
            case "open":
                return [self._open(request.open)]
            case "preparation":
                self._solver = None
                return self._preparer.handle(request.preparation, sits_out)
            case "spread":
                return [self._spread(request.spread.split)]
            case "solver":
                return self._solve(request.solver)
            case "search":
                return self._evaluation.start_search(request.search)
            case "grid":
                return self._evaluation.grid(request.grid)
            case "resample":
                return self._evaluation.resample(request.resample)
            case "tally":
                return self._tally(request.tally)
            case "mean":
                return self.fits.mean_summands(sits_out)
            case "as_new_site":
                self._predict_as_new_site(request.as_new_site)
                return []
            case "save":
                return [self._save(request.save)]
            case "recall":
                return [self.fits.recall(request.recall)]
            case "forget":
                self.fits.forget(request.forget.study)
                return []
        raise InputError(UNKNOWN)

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
    def _preparer(self) -> Preparer:
        return Preparer(self._cohort, self._evaluation.training_rows, self._setup.policy.min_count)

    @cached_property
    def fits(self) -> Fits:
        return Fits(self._cohort, self._evaluation, self._setup.folder, self._setup.secret)

    def _solve(self, request: SolverRequest) -> list[np.ndarray]:
        if self._solver is None:
            self._solver = SiteSolver(
                self._preparer.features,
                training_labels=self._evaluation.training_labels,
                deliver=self.fits.keep,
                threads=self._threads,
            )
        return self._solver.handle(request)

    def _spread(self, split: int) -> np.ndarray:
        rows = self._evaluation.training_rows(split)
        return np.array([rows.sum() - 1, scatter(self._preparer.features, rows)])

    def _predict_as_new_site(self, request: AsNewSiteRequest) -> None:
        if request.site == self.name:
            mean = unpack(request.mean)
            self._evaluation.record_as_new_site(self._preparer.features @ mean[:-1] + mean[-1])

    def _weights(self) -> Release:
        final, learnt = self.fits.final, self._preparer.transform.arrays()
        transform = {name: pack(array) for name, array in learnt.items()}
        return Release(weights=pack(np.append(final.weights, final.intercept)), transform=transform)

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
        policy = self._setup.policy
        if policy.approved:
            self._pinned.check(request.screening.data)
        if request.HasField("screening"):
            self._screening = unpack(request.screening)
        least = max(policy.min_count, policy.min_cohort, 1)
        if self._evaluation.trains.sum() < least:
            raise InputError(
                f"It has fewer than {least} training subjects, the least that it may report on. Leave the "
                f"site out, or lower {'min_cohort' if policy.min_cohort > policy.min_count else 'min_count'} "
                "under [privacy]. `federated check` shows who is out and why."
            )
        self._is_open = True
        return np.array(self._counts(), dtype=np.int64)

    def _counts(self) -> CohortCounts:
        cohort, trains = self._cohort, self._evaluation.trains
        subjects, cases = int(trains.sum()), int((cohort.labels[trains] > 0).sum())
        return CohortCounts(
            subjects=subjects,
            cases=cases,
            held_out=len(trains) - subjects,
            excluded=sum(cohort.excluded.values()),
            with_flat_regions=cohort.with_flat_regions,
            one_class_sites=cases in (0, subjects),
        )

    def _save(self, request: SaveRequest) -> np.ndarray:
        if not re.fullmatch(r"[a-z0-9-]{1,64}", request.model_id):
            raise InputError("It refuses a model id that is not lower-case letters, digits and hyphens.")
        final, source = self.fits.final, self._setup.source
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
                transform=self._preparer.transform,
                mean=unpack(request.mean) if request.HasField("mean") else None,
            ).save(self._setup.folder)
        return np.array([np.count_nonzero(final.weights)], dtype=np.int64)

    def _schema(self) -> Schema:
        cohort, source = self._cohort, self._setup.source
        return Schema(
            measure="" if isinstance(source, Cohort) else source.measure,
            n_features=cohort.features.shape[1],
            names_digest=cohort.names_digest,
            n_covariates=0 if cohort.covariates is None else cohort.covariates.shape[1],
        )

    def _census(self) -> Census:
        policy, counts, excluded = self._setup.policy, self._counts(), self._cohort.excluded
        if policy.small_counts:
            return Census(counts=pack(np.array(counts, dtype=np.int64)), excluded=excluded)
        return coarse_census(counts, excluded, max(policy.min_count, 1))

    def _site_scores(self, request: TallyRequest) -> Release:
        policy, release = self._setup.policy, self._evaluation.site_scores(request)
        return release if policy.small_counts else coarse_scores(release, self._counts(), policy.min_count)

    def _tally(self, request: TallyRequest) -> list[np.ndarray]:
        """A step of the histogram that one site fills alone is not hidden by the sum."""
        policy, (counts, histogram, curve) = self._setup.policy, self._evaluation.tally(request)
        may_show = policy.site_figures and has_both_classes(TallyCounts(*counts), policy.min_count)
        return [counts, histogram * (policy.small_counts or may_show), curve]
