"""How much of a comparison is done, in units that take about the same time."""

from collections.abc import Mapping
from typing import NamedTuple

from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.coordinator.journal import Journal
from federated.progress import Progress
from federated.study.planning import Planned
from federated.validation.plan import Plan

# For one fit of a search, from the searches in docs/performance.md.
_PENALTY = {"elastic_net": 2, "graphnet": 3, "fused_lasso": 20, "total_variation": 34}
_COUPLING = {"pooled": 2, "shared": 2}
_GP_FIT = 20
# A power of the share of fits done. Unless the penalty is smooth, the first fits are much the slowest.
_SLOWEST_FIRST = 0.5
_ALONE = 10  # a fit outside the search starts from nothing, and shares its rounds with few others
_SEARCH = "Cross-validating"


class _Cost(NamedTuple):
    fit: int
    searched: int  # fits in the search
    alone: int  # and outside it
    power: float

    @classmethod
    def of(cls, model: Model | GpModel, plan: Plan, n_sites: int) -> "_Cost":
        fits = plan.layout.n_fits, 1 + plan.refits + n_sites * plan.leave_site_out
        if isinstance(model, GpModel):
            return cls(_GP_FIT, *fits, 1)
        power = 1 if PENALTIES[model.penalty].smooth else _SLOWEST_FIRST
        return cls(_PENALTY[model.penalty] * _COUPLING.get(model.coupling, 1), *fits, power)

    def up_to(self, searched: int, alone: int = 0) -> int:
        share = (searched / max(self.searched, 1)) ** self.power
        return round(self.fit * (self.searched * share + _ALONE * alone))


class Work:
    """Only what this run has to do counts, so that time left follows from time spent."""

    def __init__(self, models: Mapping[str, Planned], n_sites: int, progress: Progress) -> None:
        self._costs = {name: _Cost.of(each.model, each.plan, n_sites) for name, (_, each) in models.items()}
        self._total = {name: cost.up_to(cost.searched, cost.alone) for name, cost in self._costs.items()}
        self._progress, self._done = progress, dict.fromkeys(models, 0)
        self.order = sorted(models, key=self._total.__getitem__)  # an interruption then leaves most models

    def follow(self, name: str, journal: Journal) -> Progress:
        """What to give that model's training as its `progress`."""
        steps: dict[str, int] = {}
        whole = self._costs[name]

        def update(stage: str, done: int, total: int) -> None:
            steps[stage] = done
            searched = steps.get(_SEARCH, 0)
            reused = min(journal.fits_reused, searched)
            cost = whole._replace(searched=whole.searched - reused)
            self._total[name] = cost.up_to(cost.searched, cost.alone)
            self._done[name] = cost.up_to(searched - reused, sum(steps.values()) - searched)
            self._report(name)

        self._report(name)
        return update

    def end(self, name: str) -> None:
        """What it has not done by now, it never will."""
        self._total[name] = self._done[name]

    def _report(self, name: str) -> None:
        stage = f"Model {self.order.index(name) + 1} of {len(self.order)}, {name}"
        self._progress(stage, sum(self._done.values()), sum(self._total.values()))
