"""One site. Every byte that leaves it is returned by `Site.answer`."""

import json
import logging
import traceback
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from google.protobuf.message import DecodeError

from federated.analyses.linear.site.fits import Fits
from federated.analyses.linear.site.solver import SiteSolver
from federated.analyses.linear.site.weights import SiteModel, check_model_id
from federated.data.cohort import Cohort
from federated.errors import InputError, SubjectError
from federated.features.scaling import mean_squares
from federated.features.site.preparation import Preparer
from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Failure, Release, Reply, Request
from federated.protocol.kinds import kind_of
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.protocol.scoring_pb2 import AsNewSiteRequest
from federated.protocol.solver_pb2 import SolverRequest
from federated.protocol.weights_pb2 import SaveRequest
from federated.site.comparison import FinishedModels
from federated.site.enrolment import Enrolment
from federated.site.privacy.adherence import Adherence
from federated.site.privacy.audit import Audit
from federated.site.privacy.limits import check_limits
from federated.site.privacy.policy import OUTPUT_OF, UNKNOWN, Approved, Withheld
from federated.site.privacy.summands import Summands
from federated.site.setup import SiteSetup, classes_of
from federated.storage.failures import WriteError
from federated.storage.private import open_log
from federated.validation.calibration import Link
from federated.validation.site.calibration import calibrate, own_moments
from federated.validation.site.evaluation import Evaluation

if TYPE_CHECKING:
    from federated.analyses.gp.site import SiteGp


class Site:
    def __init__(self, setup: SiteSetup, threads: int = 1, sharing: int = 1) -> None:
        """`sharing` is the number of sites that divide this machine's memory."""
        self.name = setup.name
        self._setup = setup
        self._policy = setup.policy  # in a comparison, with the model in hand as the approved one
        self._threads, self._sharing = threads, sharing
        self._summands = Summands(setup.name, setup.identity)
        self._enrolment = Enrolment(setup)
        self._solver: SiteSolver | None = None  # of the features as they are now
        self._roster = setup.identity.roster if setup.identity else None
        self._adherence = self._adherence_to(setup.policy.approved)
        self._links = Link(), Link()  # of the saved model, and of the mean model
        self._audit = Audit(setup.audit, setup.study)

    def answer(self, message: bytes) -> bytes:
        kind = ""
        try:
            request = Request.FromString(message)
            kind = kind_of(request)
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
        cohort = self._cohort if self._enrolment.is_open else self._setup.source
        return cohort.features.size if isinstance(cohort, Cohort) else np.inf

    def _adherence_to(self, approved: Approved | None) -> Adherence | None:
        measure = "" if isinstance(source := self._setup.source, Cohort) else source.measure
        return Adherence(approved, self._roster, measure) if approved else None

    def _admit(self, request: Request, message: bytes) -> None:
        """A request that is refused here changes nothing at the site."""
        # Combing a search's rounds takes a twentieth of its time, which a simulation can save.
        if not (self._setup.policy.simulated and request.solver.HasField("round")):
            check_limits(request)
        self._policy.check(request, self._roster)
        output = OUTPUT_OF.get(request.WhichOneof("kind") or "")
        if self._adherence:
            if not (self._enrolment.is_open or (output and output.before_open)):
                raise InputError("It refuses this before it has checked its cohort. Run the study again.")
            self._adherence.check(request, self._cohort.features.shape[1] if self._enrolment.is_open else 0)
        if not (output and output.is_release):  # which only some sites may get as far as here
            self._summands.hear(request, message)

    def _reply(self, request: Request) -> Reply | bytes:
        match request.WhichOneof("kind"):
            case "masking":
                return self._summands.handle(request.masking)
            case "schema":
                return Reply(release=Release(schema=self._enrolment.schema(request.schema)))
            case "census":
                return Reply(release=Release(census=self._enrolment.census()))
            case "site_scores":
                return Reply(release=self._enrolment.site_scores(request.site_scores))
            case "weights":
                return Reply(release=self._weights())
        return self._summands.reply(self._terms(request))

    def _terms(self, request: Request) -> list[np.ndarray]:
        """The site's part in a sum."""
        sits_out = request.sits_out == self.name != ""
        match request.WhichOneof("kind"):
            case "screening":
                return [self._enrolment.screening_sums()]
            case "open":
                return [self._enrolment.open(request.open)]
            case "preparation":
                self._solver = None
                return self._preparer.handle(request.preparation, sits_out)
            case "columns":
                self._solver = None
                return self._preparer.columns.handle(request.columns)
            case "spread":
                return [self._spread(request.spread.split)]
            case "solver":
                return self._solve(request.solver)
            case "gp":
                terms = self._gp.handle(request.gp)
                if request.gp.HasField("save"):
                    self._enrolment.note_trained(request.gp.save.model_id)
                return terms
            case "search":
                return self._evaluation.start_search(request.search)
            case "grid":
                return self._evaluation.grid(request.grid)
            case "resample":
                return self._evaluation.resample(request.resample)
            case "interval":
                return self._evaluation.interval(request.interval)
            case "tally":
                return self._enrolment.tally(request.tally)
            case "moments":
                return [own_moments(request.moments, self._evaluation, self.fits)]
            case "calibration":
                return calibrate(request.calibration, self._evaluation, self.fits)
            case "mean" if request.mean.HasField("weights"):
                return [self._fall_in_decisions(unpack(request.mean.weights), sits_out)]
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
            case "comparison" if request.comparison.HasField("begin"):
                self._begin_model(request.comparison.begin)
                return []
            case "comparison":
                return FinishedModels(self._setup, self.fits.basis).handle(request.comparison)
        raise InputError(UNKNOWN)

    def _failure(self, error: Exception) -> Failure:
        """The text of an error may hold an id, a value or a file name, so it goes only to the site's log."""
        if log := self._setup.log:
            is_known = isinstance(error, InputError | WriteError)
            detail = f"{error}\n" if is_known else "".join(traceback.format_exception(error))
            with suppress(OSError), open_log(log) as file:
                file.write(detail.encode(errors="backslashreplace"))
        if isinstance(error, WriteError):
            if self._policy.simulated:
                return Failure(cause=str(error).encode(errors="replace").decode())
            logging.getLogger("federated").error("%s", error)  # since site.log is on the same disk
            return Failure(cause=error.cause)
        if isinstance(error, InputError):
            cause = error.cause if isinstance(error, SubjectError) else str(error)
            return Failure(cause=cause.encode(errors="replace").decode(), is_input_error=True)
        return Failure(cause=f"Unexpected {type(error).__name__}; the site's log has the detail.")

    @property
    def _cohort(self) -> Cohort:
        return self._enrolment.cohort

    @property
    def _evaluation(self) -> Evaluation:
        return self._enrolment.evaluation

    @cached_property
    def _preparer(self) -> Preparer:
        return Preparer(self._cohort, self._evaluation.training_rows, self._setup.policy.min_count)

    @cached_property
    def fits(self) -> Fits:
        return Fits(self._cohort, self._evaluation, self._setup.folder, self._setup.secret)

    @cached_property
    def _gp(self) -> "SiteGp":
        from federated.analyses.gp.site import SiteGp  # which every other study's sites can start without

        return SiteGp(self._setup, self._cohort, self._evaluation, self._preparer)

    def _begin_model(self, name: str) -> None:
        """Nothing of the last model remains to be asked for under this one's rules."""
        self._policy = self._policy.for_model(name, len(self._roster) if self._roster else None)
        self._adherence = self._adherence_to(self._policy.approved)
        self._solver = None
        for part in ("fits", "_gp"):
            self.__dict__.pop(part, None)
        self._preparer.handle(PreparationRequest(begin=PreparationRequest.Begin()))

    def _solve(self, request: SolverRequest) -> list[np.ndarray]:
        if self._solver is None:
            self._solver = SiteSolver(
                self._preparer.features,
                training_labels=self._evaluation.training_labels,
                deliver=self.fits.keep,
                threads=self._threads,
                sharing=self._sharing,
            )
        return self._solver.handle(request)

    def _spread(self, split: int) -> np.ndarray:
        rows = self._evaluation.training_rows(split)
        return np.array([rows.sum() - 1, mean_squares(self._preparer.features[rows])])

    def _fall_in_decisions(self, weights: np.ndarray, sits_out: bool) -> np.ndarray:
        own, (_, has_both, _) = self.fits.mean_summands(sits_out)
        centre = self._preparer.features[self._evaluation.trains].mean(axis=0, dtype=np.float64)
        return np.array([has_both * (own - weights) @ centre])

    def _predict_as_new_site(self, request: AsNewSiteRequest) -> None:
        if request.site == self.name:
            mean = unpack(request.mean)
            self._evaluation.record_as_new_site(self._preparer.features @ mean[:-1] + mean[-1])

    def _weights(self) -> Release:
        final, learnt = self.fits.final, self._preparer.transform
        return Release(
            weights=pack(learnt.per_unit(np.append(final.weights, final.intercept))),
            transform={name: pack(array) for name, array in learnt.arrays().items()},
            names=json.dumps(learnt.names()),
            links=np.ravel(self._links),
        )

    def _save(self, request: SaveRequest) -> np.ndarray:
        check_model_id(request.model_id)
        final, source, learnt = self.fits.final, self._setup.source, self._preparer.transform
        files = None if isinstance(source, Cohort) else source
        own = self.fits.link(request.slope) if request.HasField("slope") else Link()
        self._links = own, Link(*request.mean_link)
        if self._setup.folder:
            SiteModel(
                site=self.name,
                model_id=request.model_id,
                weights=learnt.per_unit(np.append(final.weights, 0))[:-1],
                intercept=float(final.intercept),
                settings=json.loads(request.description) | {"classes": files and classes_of(files.data)},
                measure=files.measure if files else None,
                names_digest=self._cohort.names_digest,
                centres=files.atlas.centres if files and files.atlas else None,
                transform=learnt,
                mean=learnt.per_unit(unpack(request.mean)) if request.HasField("mean") else None,
                link=own,
                mean_link=self._links[1],
            ).save(self._setup.folder)
            self._enrolment.note_trained(request.model_id)
        return np.array([np.count_nonzero(final.weights)], dtype=np.int64)
