"""What a site lets out, and which requests it serves. docs/privacy.md shows the same table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.objective.model import Model
from federated.errors import InputError
from federated.protocol.envelope_pb2 import Request
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.kinds import READY
from federated.validation.plan import Plan

ALWAYS, NEVER = "always", "never"
GP = "gp"
COLUMNS = ("multitask", "separate", "pooled", "shared", GP)


class Output(NamedTuple):
    title: str
    requests: tuple[str, ...]  # the kinds of request that ask for it
    needs: tuple[str, ...]  # for each of COLUMNS: ALWAYS, NEVER or a field of Policy
    is_release: bool = False  # which a site withholds, where it would refuse a sum and so end the study
    before_open: bool = False  # may come before the site has checked its cohort


def _all(need: str) -> tuple[str, ...]:
    return (need,) * len(COLUMNS)


SUMS_WITHOUT_A_SITE = Output("Sums over all sites but one", (), _all("leave_out"))
OUTPUTS = (
    Output("Keys for masking", ("masking",), _all(ALWAYS), before_open=True),
    Output("Which fits it has kept", ("recall", "forget", "comparison"), _all(ALWAYS)),
    Output("Sums that describe the cohort", ("screening", "open", "columns"), _all(ALWAYS), before_open=True),
    Output(
        "The solver's sums", ("solver", "spread", "save"), (ALWAYS, ALWAYS, "plain_sums", "plain_sums", NEVER)
    ),
    Output(
        "Sums for the mean model",
        ("mean", "moments", "as_new_site"),
        (NEVER, NEVER, "plain_sums", "plain_sums", NEVER),
    ),
    Output("The Gaussian process's sums", ("gp",), (NEVER, NEVER, NEVER, NEVER, ALWAYS)),
    Output("Sums for learnt features", ("preparation",), _all("plain_sums")),
    Output(
        "Sums of scores", ("search", "grid", "resample", "interval", "tally", "calibration"), _all(ALWAYS)
    ),
    SUMS_WITHOUT_A_SITE,
    Output("The number of features, and covariates' names", ("schema",), _all(ALWAYS), is_release=True),
    Output(
        "The site's own counts and scores", ("census", "site_scores"), _all("site_figures"), is_release=True
    ),
    Output("The site's own weights", ("weights",), (*["weights"] * 4, NEVER), is_release=True),
)
OUTPUT_OF = {kind: output for output in OUTPUTS for kind in output.requests}
UNKNOWN = "It does not know this request. Install the same release of federated everywhere."


def title_of(kind: str) -> str:
    """What the report and the audit call the answer to a kind of request."""
    if kind in OUTPUT_OF:
        return OUTPUT_OF[kind].title
    return "That it is ready" if kind == READY else kind


class NotAllowed(InputError):
    """The site's file does not allow a sum. The text is for the coordinator."""

    def __init__(self, what: str, setting: str) -> None:
        super().__init__(
            f"It refuses to send {what}. Change the study, or ask the site to set {setting} = true under "
            "[privacy] in its own file, once it has read what that reveals in docs/privacy.md. In a "
            "consortium it must then run `federated site approve` again."
        )
        self.for_administrator = (
            f"This site's file does not allow {what}. To allow them, read what they reveal in "
            f"docs/privacy.md, set {setting} = true under [privacy], and run `federated site approve` again."
        )


class Withheld(Exception):
    """The site keeps a release back, and the study goes on. The text is the reason."""


@dataclass(frozen=True)
class Approved:
    """A linear model or a Gaussian process, with its plan. adherence.py holds requests to it."""

    model: Model | GpModel
    plan: Plan

    @property
    def coupling(self) -> str:
        """The study's column in the table of outputs."""
        return GP if isinstance(self.model, GpModel) else self.model.coupling


@dataclass(frozen=True)
class Policy:
    """What the site's owner allows. The defaults are a consortium's."""

    min_count: int = 5  # the smallest cohort, scored set, ROC bin and released count
    site_figures: bool = False  # its own counts and scores
    weights: bool = False
    plain_sums: bool = False  # sums that are linear in its rows: pooled, shared and learnt features
    leave_out: bool = False  # sums over all sites but one
    min_cohort: int = 0  # the fewest training subjects, if that is more than min_count
    simulated: bool = False  # one owner holds every site, so its own figures may show small counts
    approved: Approved | None = None  # None serves any study
    compared: Mapping[str, Approved] = field(default_factory=dict)  # the models of an approved comparison

    def check(self, request: Request, roster: Collection[str] | None = None) -> None:
        """Raises an InputError, or Withheld, unless the table allows what this request asks for."""
        output = OUTPUT_OF.get(request.WhichOneof("kind") or "")
        if output is None:
            if self.approved:
                raise InputError(UNKNOWN)
            return
        if request.preparation.HasField("begin"):  # which is answered with no number
            output = OUTPUT_OF["recall"]
        coupling = self.approved.coupling if self.approved else None
        if coupling is None and request.solver.HasField("setup"):
            coupling = request.solver.setup.coupling
        self.require(output, coupling)
        if request.sits_out:
            self.require(SUMS_WITHOUT_A_SITE, coupling)
            if roster is not None:
                _check_enough_remain(len(roster))
                if request.sits_out not in roster:
                    raise InputError("It refuses to leave out a site that is not on its roster.")

    def for_model(self, name: str, n_sites: int | None) -> Self:
        """The policy while one model of a comparison runs. Raises an InputError if the site refuses it."""
        if self.approved is None:
            return self
        if name not in self.compared:
            raise InputError(
                "It refuses a model that is no part of the study that it approved. Have the site approve a "
                "study that names it under [compare]."
            )
        policy = replace(self, approved=self.compared[name])
        policy.check_study(n_sites)
        return policy

    def check_study(self, n_sites: int | None = None) -> None:
        """Raises an InputError if the site would refuse some sum of the study that it approved."""
        study = self.approved
        assert study
        self.require(OUTPUT_OF["gp" if study.coupling == GP else "solver"], study.coupling)
        if study.plan.preparation:
            self.require(OUTPUT_OF["preparation"], study.coupling)
        if study.plan.leave_site_out:
            self.require(SUMS_WITHOUT_A_SITE, study.coupling)
            if n_sites is not None:
                _check_enough_remain(n_sites)

    def require(self, output: Output, coupling: str | None) -> None:
        """A site that serves any study knows the coupling only from the request that sets up the solver."""
        if coupling is None:
            need = next(need for need in output.needs if need != NEVER)
        else:
            need = dict(zip(COLUMNS, output.needs, strict=True)).get(coupling, NEVER)
        if need == ALWAYS or (need != NEVER and getattr(self, need)):
            return
        if output.is_release:
            raise Withheld("the site's policy")
        what = output.title[0].lower() + output.title[1:]
        if need == NEVER:
            raise InputError(f"It refuses to send {what}, which are no part of the study that it approved.")
        study = f" of a {coupling} model" if ALWAYS in output.needs else ""
        raise NotAllowed(what + study, need)


def _check_enough_remain(n_sites: int) -> None:
    if n_sites <= FEWEST_SITES:
        raise InputError(
            f"It leaves a site out only if {FEWEST_SITES} remain in the sum, and the roster has {n_sites}. "
            "Remove leave_site_out from the study, or add a site."
        )
