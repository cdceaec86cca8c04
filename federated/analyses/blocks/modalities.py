"""The coordinator's half of a Gaussian process whose modalities are a study's blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from federated.analyses.blocks.coordinator import ask
from federated.analyses.gp.coordinator import GpTraining
from federated.analyses.gp.inference.model import GpModel
from federated.coordinator.cohorts import open_block
from federated.coordinator.federation import Federation
from federated.errors import in_block
from federated.features.coordinator.preparation import prepare, settle
from federated.features.preparation import Preparation
from federated.results.fields import BlockResults, Results
from federated.validation.coordinator.selection import draw_folds
from federated.validation.plan import Plan

if TYPE_CHECKING:
    from federated.analyses.analysis import Run


def train_on_modalities(run: "Run", model: GpModel, plan: Plan, plans: Mapping[str, Plan]) -> Results:
    cohorts, blocks, described = run.open_cohorts(), {}, []
    for number, (name, own_plan) in enumerate(plans.items(), 1):
        with in_block(name):
            own = open_block(view := run.federation.of_block(number), cohorts)
            learnt = settle(view, own, own_plan, np.zeros(own.n_features, np.intp)).preparation
        blocks[name] = view, learnt
        described.append(BlockResults(name=name, cohort=own.features(), model=learnt.describe()))
    model = replace(model, modalities=tuple(block["cohort"]["features"] for block in described))
    training = _OnModalities(run.federation, plan, model, cohorts.n_features, run.journal, blocks=blocks)
    return training.run(cohorts, run.progress) | {"blocks": described}


@dataclass
class _OnModalities(GpTraining):
    blocks: dict[str, tuple[Federation, Preparation]] = field(default_factory=dict)

    def modalities(self) -> Sequence[object]:
        return super().modalities() if self.plan.preparation.covariates_only else list(self.blocks)

    def prepare(self, split: int) -> None:
        """Unless lengths are given in the features' units, each block gets the same total variance."""
        if self.plan.preparation.covariates_only:
            return super().prepare(split)
        for name, (view, preparation) in self.blocks.items():
            if split == 1:
                draw_folds(view, self.plan)
            with in_block(name):
                prepare(view, preparation, split)
        deviations = np.zeros(0)
        if self.model.follows_the_features:
            (sums,), widths = ask(self.federation, spreads=split), np.array(self.model.modalities)
            deviations = np.sqrt(sums[1:] / max(sums[0], 1) * widths / widths.mean())
        ask(self.federation, gather={"split": split, "deviations": deviations})
        return None
