"""How much of a comparison is done, in units that take about the same time."""

from collections.abc import Mapping

from federated.coordinator.journal import Journal
from federated.coordinator.plan import Plan, Progress
from federated.maths.gp.model import GpModel
from federated.maths.model import Model

# For one fit of a search, from the searches in docs/performance.md.
_PENALTY = {"elastic_net": 2, "graphnet": 3, "fused_lasso": 20, "total_variation": 34}
_COUPLING = {"pooled": 2, "shared": 2}
_GP_FIT = 20
_ALONE = 10  # a fit outside the search starts from nothing, and shares its rounds with few others
_SEARCH = "Cross-validating"


class Work:
    """Only what this run has to do counts, so that time left follows from time spent."""

    def __init__(
        self, models: Mapping[str, tuple[Model | GpModel, Plan]], n_sites: int, progress: Progress
    ) -> None:
        self._unit = {name: _cost_of_a_fit(model) for name, (model, _) in models.items()}
        self._cost = {name: self._unit[name] * _fits(plan, n_sites) for name, (_, plan) in models.items()}
        self._progress, self._done = progress, dict.fromkeys(models, 0)
        self.order = sorted(models, key=self._cost.__getitem__)  # an interruption then leaves most models

    def follow(self, name: str, journal: Journal) -> Progress:
        """What to give that model's training as its `progress`."""
        steps: dict[str, int] = {}
        whole = self._cost[name]

        def update(stage: str, done: int, total: int) -> None:
            steps[stage] = done * (1 if stage == _SEARCH else _ALONE)
            reused = min(journal.fits_reused, steps.get(_SEARCH, 0))
            self._cost[name] = whole - reused * self._unit[name]
            self._done[name] = (sum(steps.values()) - reused) * self._unit[name]
            self._report(name)

        self._report(name)
        return update

    def end(self, name: str) -> None:
        """What it has not done by now, it never will."""
        self._cost[name] = self._done[name]

    def _report(self, name: str) -> None:
        stage = f"Model {self.order.index(name) + 1} of {len(self.order)}, {name}"
        self._progress(stage, sum(self._done.values()), sum(self._cost.values()))


def _cost_of_a_fit(model: Model | GpModel) -> int:
    if isinstance(model, GpModel):
        return _GP_FIT
    return _PENALTY[model.penalty] * _COUPLING.get(model.coupling, 1)


def _fits(plan: Plan, n_sites: int) -> int:
    return plan.layout.n_fits + _ALONE * (1 + plan.refits + n_sites * plan.leave_site_out)
