"""What a site keeps of its finished fits, in memory and in checkpoints."""

import re

import numpy as np

from federated.analyses.linear.site.solver import Solution
from federated.analyses.linear.site.weights import SiteModel
from federated.errors import InputError
from federated.protocol.recovery_pb2 import RecallRequest
from federated.site.site import Site
from federated.storage.checkpoints import Checkpoints
from federated.validation.calibration import Link
from federated.validation.layout import FINAL


class Fits:
    """Of a search's hundreds of fits only predictions and supports are kept. The final one is kept whole."""

    def __init__(self, site: Site) -> None:
        self._enrolment, self._cohort, self._evaluation = site.enrolment, site.cohort, site.evaluation
        # These three have an entry for each of the outcome's models.
        self._finals: dict[int, Solution] = {}
        self.links: dict[int, tuple[Link, Link]] = {}  # of the saved model, and of the mean model
        self.saved: dict[int, SiteModel] = {}  # until all can be written
        self._checkpoints: Checkpoints | None = None
        self._place: tuple[float, float, float] | None = None

    @property
    def final(self) -> Solution:
        if self._evaluation.model not in self._finals:
            raise RuntimeError("There is no final model yet.")
        return self._finals[self._evaluation.model]

    def keep(self, key: int, solution: Solution) -> None:
        whole = np.append(solution.weights, solution.intercept) if key == FINAL else np.zeros(0)
        kept = [np.packbits(solution.weights != 0), solution.decision, whole]
        if self._checkpoints:
            self._checkpoints.save(self._name(key), [np.array([self._attempt]), *kept])
        self._take(key, *kept)

    def calibrate(self, threshold: float, place: tuple[float, float, float] | None) -> None:
        """`place` is what `Link.of` needs of the final model, once the threshold is in its intercept."""
        final = self.final
        self.hold(Solution(final.weights, final.intercept - threshold, final.decision - threshold))
        self._place = place

    def hold(self, final: Solution) -> None:
        """As the final model, whose weights are in the target's unit."""
        self._finals[self._evaluation.model], self._place = final, None
        self._evaluation.record(FINAL, np.packbits(final.weights != 0), final.decision)

    def link(self, slope: float) -> Link:
        """A site with one class has nothing to calibrate by."""
        return Link.of(slope, *self._place) if self._place else Link()

    def mean_summands(self, sits_out: bool) -> list[np.ndarray]:
        """The intercept of a site with one class says nothing of where the boundary lies."""
        if sits_out:
            return [np.zeros(self._cohort.features.shape[1]), np.zeros(3)]
        has_both = len(np.unique(self._evaluation.training_labels(FINAL)[self._evaluation.trains])) > 1
        intercept = self.final.intercept
        return [self.final.weights, np.array([has_both * intercept, has_both, intercept], dtype=np.float64)]

    def recall(self, request: RecallRequest) -> np.ndarray:
        if not re.fullmatch(r"[a-z0-9]{1,32}", request.stage):
            raise InputError("It refuses a stage whose name is not lower-case letters and digits.")
        self._checkpoints = self._enrolment.checkpoints(request.study)
        self._stage, self._attempt = request.stage, request.attempt
        held = np.zeros(len(request.keys), dtype=np.int32)
        for i, (key, attempt) in enumerate(zip(request.keys, request.attempts, strict=True)):
            record = self._checkpoints and self._checkpoints.load(self._name(key))
            if record and record[0].item() == attempt:
                self._take(key, *record[1:])
                held[i] = 1
        return held

    def _name(self, key: int) -> str:
        """Repeat scans decide the folds too, and another site's can change while these data stay."""
        return f"{self._stage}_{key}{'' if key == FINAL else self._evaluation.grouping.digest}"

    def _take(self, key: int, support: np.ndarray, decisions: np.ndarray, whole: np.ndarray) -> None:
        if key == FINAL:
            whole = self._evaluation.in_units(whole)
            self.hold(Solution(whole[:-1], float(whole[-1]), decisions))
        else:
            self._evaluation.record(key, support, decisions)
