"""Fitting problems on the features that belong to them, through the journal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from federated.analyses.linear.coordinator.solver import Fit, solve
from federated.analyses.linear.objective.losses import against_rest
from federated.analyses.linear.objective.model import Model, Problem
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.features.coordinator.preparation import prepare
from federated.features.preparation import Preparation
from federated.outcomes import Outcome
from federated.validation.coordinator.selection import each_model
from federated.validation.layout import FINAL


@dataclass(frozen=True)
class Fitter:
    """Copies made with `dataclasses.replace` share the note of which features the sites hold."""

    federation: Federation
    model: Model
    preparation: Preparation
    journal: Journal
    max_iter: int | None
    ending: str = ""  # of its stages' names
    _held: dict[str, object] = field(default_factory=dict)

    def each_model(self, outcome: Outcome) -> Iterator[Self]:
        """Itself; or, of several classes, one for each against the rest, which the sites then take up."""
        for c in each_model(self.federation, outcome):
            model = replace(self.model, class_weight=against_rest(self.model.class_weight, c))
            yield replace(self, model=model, ending=f"class{c}") if outcome.n_models > 1 else self

    def prepare(self, split: int) -> None:
        """Have the sites hold the features that are learnt from this split's training subjects."""
        wanted = (self.preparation, split, self.federation.sits_out) if self.preparation else "as read"
        if self._held.get("features") != wanted:
            prepare(self.federation, self.preparation, split)
            self._held["features"] = wanted

    def fit(
        self,
        stage: str,
        problems: Sequence[Problem],
        tol: float,
        learns_from: Callable[[int], int] = lambda split: FINAL,
    ) -> Iterator[Fit]:
        """`learns_from` gives the split whose training subjects a split's features are learnt from."""

        def batch(problem: Problem) -> int:
            return learns_from(problem.split) if self.preparation else FINAL

        # Of finished fits too: the solver takes its units from them, and a resumed study must not differ.
        splits = defaultdict(set)
        for problem in problems:
            splits[batch(problem)].add(problem.split)

        def solve_all(remaining: Sequence[Problem]) -> Iterator[Fit]:
            batches = defaultdict(list)
            for problem in remaining:
                batches[batch(problem)].append(problem)
            for split, some in batches.items():
                self.prepare(split)
                yield from solve(
                    self.federation, self.model, some, tol=tol, max_iter=self.max_iter, splits=splits[split]
                )

        stage += self.ending
        if self.preparation.rescale:  # so that no fit to the features as given is taken for one of these
            stage += "rescaled"
        stage += f"block{self.federation.block}" * bool(self.federation.block)
        return self.journal.fits(self.federation, stage, problems, self.model, solve_all)
