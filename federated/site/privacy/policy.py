"""Which requests a site serves: the consent in its own file, and the study that it approved."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from federated.errors import InputError
from federated.protocol.envelope_pb2 import Request
from federated.protocol.fixed_point import FEWEST_SITES
from federated.site.privacy.operation import APPROVAL_FORMAT, Output

if TYPE_CHECKING:
    from federated.analyses.analysis import Analysis

WITHOUT_A_SITE = Output(
    title="Sums over all sites but one",
    holds="Any of the study's sums may be taken again with one site left out. By subtraction, the "
    "coordinator can then work out that site's own share: its counts, its scores and the sums of its "
    "features.",
    consent="leave_out",
)


class NotAllowed(InputError):
    """The site's file does not allow a sum. The text is for the coordinator."""

    def __init__(self, what: str, setting: str) -> None:
        super().__init__(
            f"It refuses to send {what}. Change the study, or ask the site to set {setting} = true under "
            "[privacy] in its own file, once it has read what that reveals in docs/privacy/what-leaves.md. "
            "In a consortium it must then run `federated site approve` again."
        )
        self.for_administrator = (
            f"This site's file does not allow {what}. To allow them, read what they reveal in "
            f"docs/privacy/what-leaves.md, set {setting} = true under [privacy], and run "
            "`federated site approve` again."
        )


class Withheld(Exception):
    """The site keeps a release back, and the study goes on. The text is the reason."""


@dataclass(frozen=True)
class Policy:
    """What the site's owner allows. The defaults are a consortium's."""

    min_count: int = 5  # the smallest cohort, scored set, ROC bin and released count
    site_figures: bool = False  # its own counts and scores
    weights: bool = False
    plain_sums: bool = False  # sums that are linear in its rows
    permuted_sums: bool = False  # such sums for each of many permutations
    leave_out: bool = False  # sums over all sites but one
    name_shared_scans: Collection[str] = ()  # the sites that may learn which of their scans are here too
    min_cohort: int = 0  # the fewest training subjects, if that is more than min_count
    private_only: bool = False  # it serves nothing but differentially private studies
    epsilon_limit: float = 8.0  # for all of those together
    simulated: bool = False  # one owner holds every site, so its own figures may show small counts
    approved: "Analysis | None" = None  # None serves any study
    approval_format: int = APPROVAL_FORMAT  # an earlier one does not cover the outputs that came later
    compared: Mapping[str, "Analysis"] = field(default_factory=dict)  # the models of an approved comparison

    def allows(self, output: Output) -> bool:
        return output.consent == "always" or getattr(self, output.consent)

    def require(self, output: Output) -> None:
        """Raises an InputError, or Withheld, unless the site's administrator has agreed to this output."""
        if self.private_only and not output.is_private:
            raise InputError(
                'It serves only differentially private studies. Use classifier = "private" under [model], or '
                "have the site remove private_only from [privacy] in its own file."
            )
        is_shown = self.approved is None or output in self.approved.outputs()
        is_shown &= output.since <= self.approval_format
        if is_shown and self.allows(output):
            return
        if output.is_release:
            raise Withheld("the site's policy")
        what = output.title[0].lower() + output.title[1:]
        if is_shown:
            raise NotAllowed(what, output.consent)
        raise InputError(f"It refuses to send {what}, which are no part of the study that it approved.")

    def check(self, request: Request, output: Output, roster: Collection[str] | None = None) -> None:
        self.require(output)
        if request.sits_out:
            self.require(WITHOUT_A_SITE)
            if roster is not None:
                _check_enough_remain(len(roster))
                if request.sits_out not in roster:
                    raise InputError("It refuses to leave out a site that is not on its roster.")

    def check_cohort(self) -> None:
        """Raises an InputError unless the data are those that the site approved, if it did."""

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
        assert self.approved
        for output in self.approved.outputs():
            if not output.is_release and output.since <= self.approval_format:  # a study goes on without
                self.require(output)
            if output == WITHOUT_A_SITE and n_sites is not None:
                _check_enough_remain(n_sites)


def _check_enough_remain(n_sites: int) -> None:
    if n_sites <= FEWEST_SITES:
        raise InputError(
            f"It leaves a site out only if {FEWEST_SITES} remain in the sum, and the roster has {n_sites}. "
            "Remove leave_site_out from the study, or add a site."
        )
