"""A site's answers to the requests in gp.proto. Its covariances and latent values never leave this class."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from federated.analyses.gp.inference.fitting import APPROXIMATIONS, Evidence
from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.inference.model import GpModel, check_subjects
from federated.analyses.gp.inference.posterior import Posterior
from federated.analyses.gp.saved import SavedGp
from federated.analyses.saved import check_model_id
from federated.data.cohort import Cohort
from federated.errors import InputError
from federated.features.site.preparation import Preparer
from federated.protocol.gp_pb2 import GpRequest
from federated.protocol.scoring_pb2 import Predictions
from federated.site.privacy.operation import OUT_OF_ORDER
from federated.site.setup import SiteSetup
from federated.validation.layout import FINAL
from federated.validation.site.evaluation import Evaluation

_RANGE = (1e-30, 1e30)  # of a hyperparameter: wider than any bounds, and safe to square


class _Split(NamedTuple):
    number: int
    inference: str
    geometry: Geometry
    evidence: Evidence
    trains: np.ndarray  # which subjects do


class SiteGp:
    def __init__(self, setup: SiteSetup, cohort: Cohort, evaluation: Evaluation, preparer: Preparer) -> None:
        self._setup, self._cohort, self._evaluation, self._preparer = setup, cohort, evaluation, preparer
        self._split: _Split | None = None
        self._posterior: Posterior | None = None
        self._thresholds: dict[int, float] = {}  # of each split

    def handle(self, request: GpRequest) -> list[np.ndarray]:
        match request.WhichOneof("kind"), self._split:
            case "begin", _:
                return [self._begin(request.begin)]
            case "evaluate", _Split() as split:
                return [np.append(*split.evidence(_checked(request.evaluate, split)))]
            case "keep", _Split() as split:
                return [self._keep(split, _checked(request.keep, split))]
            case "density", _:
                return [self._density(request.density)]
            case "save", _Split() as split if split.number == FINAL and self._posterior:
                self._save(request.save.model_id, split.inference, self._posterior)
                return []
        raise InputError(OUT_OF_ORDER)

    def _begin(self, request: GpRequest.Begin) -> Vector:
        if request.inference not in APPROXIMATIONS:
            raise InputError(f"Across sites the inference is one of: {', '.join(APPROXIMATIONS)}.")
        features, trains, search = self._preparer.features, self._evaluation.trains, self._evaluation.search
        if request.split > (search.layout.folds if search else FINAL):
            raise InputError(OUT_OF_ORDER)
        check_subjects(int(trains.sum()), request.inference)  # now, not when the folds are done
        modality_of = GpModel(modalities=tuple(request.modalities)).modality_of(features.shape[1])
        self._split = self._posterior = None
        labels = self._evaluation.training_labels(request.split)
        geometry = Geometry(features[labels != 0], modality_of)
        pairs = geometry.pairs()
        evidence = Evidence(pairs, labels[labels != 0].astype(np.float64), request.inference)
        self._split = _Split(request.split, request.inference, geometry, evidence, labels != 0)
        return len(geometry.rows) * np.append(1.0, pairs.median_distances())

    def _keep(self, split: _Split, hyperparameters: Vector) -> Vector:
        fit = split.evidence.fit(hyperparameters)
        self._posterior = Posterior.of(split.geometry, hyperparameters, fit)
        decisions = self._posterior.decisions(self._preparer.features)
        # The threshold is the site's mean probability. At 0.5, a rare class would never be called.
        has_both = len(np.unique(self._cohort.labels[split.trains])) > 1
        threshold = float(ndtri(ndtr(decisions[split.trains]).mean())) if has_both else 0.0
        self._thresholds[split.number] = threshold
        no_support = np.packbits(np.zeros(self._cohort.features.shape[1], dtype=bool))
        self._evaluation.record(split.number, no_support, decisions - threshold)
        self._evaluation.record_probabilities(split.number, ndtr(decisions))
        return np.array([fit.log_marginal_likelihood, not fit.converged])

    def _density(self, which: Predictions) -> Vector:
        predictions, trains = self._evaluation.predictions(which), self._evaluation.trains
        splits = predictions.folds + bool(which.point_of_fold)
        decisions = predictions.decisions[0] + [self._thresholds[split] for split in splits.tolist()]
        is_case = predictions.targets > 0
        # One more of each class, so that a site with one class is not infinitely sure.
        share = ((self._cohort.labels[trains] > 0).sum() + 1) / (trains.sum() + 2)
        by_model = log_ndtr(np.where(is_case, decisions, -decisions)).sum()
        return np.array([len(is_case), by_model, np.log(np.where(is_case, share, 1 - share)).sum()])

    def _save(self, model_id: str, inference: str, posterior: Posterior) -> None:
        check_model_id(model_id)
        if folder := self._setup.folder:
            about = self._setup.recorded(
                self._cohort, {"inference": inference, "threshold": self._thresholds[FINAL]}
            )
            SavedGp(posterior, transform=self._preparer.transform, **about).write(
                folder / SavedGp.file_name(model_id)
            )


def _checked(message: GpRequest.Hyperparameters, split: _Split) -> Vector:
    values = np.array(message.values)
    in_range = (values >= _RANGE[0]) & (values <= _RANGE[1])
    if (
        len(values) != 3 + split.geometry.n_modalities
        or not (in_range | (values == 0))[:3].all()
        or not in_range[3:].all()
    ):
        raise InputError("It refuses hyperparameters that no study would try.")
    return values
