"""The hyperparameters of one split, learnt from the sum of the sites' log marginal likelihoods."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.coordinator.preparation import prepare
from federated.maths.gp.covariance import hyperparameter_names
from federated.maths.gp.gaussian import Vector
from federated.maths.gp.model import GpModel
from federated.maths.gp.optimise import Optimum, optimise
from federated.maths.gp.prior import Prior
from federated.maths.preparation import Preparation
from federated.protocol.envelope_pb2 import Request
from federated.protocol.gp_pb2 import GpRequest


@dataclass(frozen=True)
class GpFitter:
    federation: Federation
    model: GpModel
    n_features: int
    preparation: Preparation
    journal: Journal
    stage: str  # names its checkpoints

    def fit(self, split: int) -> dict[str, Any]:
        """Afterwards each site holds its predictions for the subjects whom the split leaves out."""
        prepare(self.federation, self.preparation, split)
        model, name = self.model, f"{self.stage}_{split}"
        sums = self._ask(begin={"split": split, "inference": model.inference, "modalities": model.modalities})
        prior = model.prior(self.n_features, sums[1:] / sums[0])
        optimum = self._finished(name, prior) or optimise(self._evidence, prior)
        values = prior.hyperparameters(optimum.logs)
        log_marginal_likelihood, unconverged = self._ask(keep={"values": values}).tolist()
        if self.journal.checkpoints:
            figures = np.array([log_marginal_likelihood, optimum.evaluations, optimum.converged])
            self.journal.checkpoints.save(name, [optimum.logs, figures])
        names = hyperparameter_names(range(1, model.n_modalities + 1))
        return {
            "hyperparameters": dict(zip(names, values.tolist(), strict=True)),
            "on_bounds": optimum.on_bounds(prior, names),
            "log_marginal_likelihood": log_marginal_likelihood,
            "rounds": optimum.evaluations,
            "converged": optimum.converged and not unconverged,
        }

    def _finished(self, name: str, prior: Prior) -> Optimum | None:
        """An earlier attempt's optimum, if the sites still find the same likelihood there.

        Sites keep no checkpoint of their own: with the hyperparameters known, one fit restores all.
        """
        record = self.journal.checkpoints and self.journal.checkpoints.load(name)
        if not record:
            return None
        logs, (earlier, evaluations, converged) = record
        if not math.isclose(self._evidence(prior.hyperparameters(logs))[0], earlier, rel_tol=1e-11):
            return None
        self.journal.fits_reused += 1
        return Optimum(logs, int(evaluations), bool(converged))

    def _evidence(self, hyperparameters: Vector) -> tuple[float, Vector]:
        sums = self._ask(evaluate={"values": hyperparameters})
        return float(sums[0]), sums[1:]

    def _ask(self, **kind: Any) -> Vector:
        (sums,) = self.federation.total(Request(gp=GpRequest(**kind)))
        return sums
