"""The subjects with whom a site takes part: reading them once, and the counts that it gives of them."""

import hashlib
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from federated.data.cohort import Cohort
from federated.errors import InputError
from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import (
    Census,
    OpenRequest,
    Schema,
    SchemaRequest,
    SideCountsRequest,
    TargetsRequest,
)
from federated.protocol.counts import CohortCounts
from federated.protocol.envelope_pb2 import Release
from federated.protocol.scoring_pb2 import TallyRequest
from federated.protocol.thresholds import Threshold
from federated.site.privacy.pinned import PinnedTotals
from federated.site.privacy.small_counts import coarse_counts, coarsen, require_classes
from federated.site.setup import SiteSetup
from federated.storage.checkpoints import Checkpoints, discard_checkpoints
from federated.validation.site.each_class import EvaluationOfClasses
from federated.validation.site.evaluation import Evaluation
from federated.validation.site.grouping import Grouping
from federated.validation.site.shared_people import leave_sample

_BASIS = "basis"  # the name of a checkpoint, beside an analysis's own


class Enrolment:
    def __init__(self, setup: SiteSetup) -> None:
        self.is_open = False  # the cohort is read, and large enough
        self._setup = setup
        self._screening: np.ndarray | None = None
        self._pinned = PinnedTotals(setup.folder, setup.study)

    @cached_property
    def cohort(self) -> Cohort:
        if isinstance(source := self._setup.source, Cohort):
            return source
        from federated.data.loading import load_cohort

        name, folder = self._setup.name, self._setup.folder
        return load_cohort(
            source.data,
            source.atlas,
            name,
            workspace=folder,
            screening=self._screening,
            listing=source.listing,
        )

    @cached_property
    def evaluation(self) -> Evaluation:
        setup = self._setup
        grouping = Grouping(self.cohort, setup.folder, setup.policy.simulated)
        kind = EvaluationOfClasses if self.cohort.outcome.n_models > 1 else Evaluation
        return kind(self.cohort, setup.policy.min_count, setup.secret, grouping)

    def screening_sums(self) -> np.ndarray:
        if (source := self._setup.files) is None:
            return np.zeros((0, 3))
        from federated.data.loading import screening_sums

        sums = screening_sums(source.data, self._setup.name, source.listing)
        if ((sums[:, 0] > 0) & (sums[:, 0] < self._setup.policy.min_count)).any():
            raise InputError(
                f"Fewer than {self._setup.policy.min_count} of its subjects have a value in a column under "
                "within_sd, so their sum would tell too much. Leave that column or the site out, or lower "
                "min_count under [privacy]."
            )
        return sums

    def open(self, request: OpenRequest) -> list[np.ndarray]:
        policy = self._setup.policy
        if policy.approved:
            self._pinned.check(request.screening.data)
        if request.HasField("screening"):
            self._screening = unpack(request.screening)
        least = max(policy.min_count, policy.min_cohort, 1)
        if self.evaluation.trains.sum() < least:
            raise InputError(
                f"It has fewer than {least} training subjects, the least that it may report on. Leave the "
                f"site out, or lower {'min_cohort' if policy.min_cohort > policy.min_count else 'min_count'} "
                "under [privacy]. `federated check` shows who is out and why."
            )
        if policy.simulated and self._setup.folder and self._setup.files:
            leave_sample(self._setup.folder, self.cohort, self.evaluation.trains)
        self.is_open = True
        counts = np.array(self._counts(), dtype=np.int64)
        counts[1:] *= policy.simulated
        return [counts, np.array([0 if policy.simulated else max(policy.min_count, 1)], dtype=np.int64)]

    def side_counts(self, request: SideCountsRequest) -> list[np.ndarray] | Threshold:
        counts = np.array(self._counts()[1:], dtype=np.int64)
        return Threshold(counts, request.least) if request.least else [counts * np.array(request.wanted)]

    def targets(self, request: TargetsRequest) -> list[np.ndarray]:
        if request.HasField("model"):
            if request.model >= self.cohort.outcome.n_models:
                raise InputError("It refuses to fit a class that it does not have.")
            self.evaluation.model = request.model
            return []
        if request.HasField("deviation"):
            self.evaluation.standardise(request.centre, request.deviation)
            return []
        return [
            self.cohort.outcome.cohort_sums(self._training),
            self.cohort.outcome.scale_sums(self._training),
        ]

    def schema(self, request: SchemaRequest) -> Schema:
        cohort, files, covariates = self.cohort, self._setup.files, self.cohort.rows.known_as
        names = () if files and files.atlas else cohort.public_names
        return Schema(
            measure=self._setup.measure,
            outcome=cohort.outcome.name,
            classes=cohort.outcome.describe().get("class_names"),
            covariates=covariates,
            covariates_in_words=[
                each for i, each in enumerate(covariates) if i in cohort.covariates_in_words
            ],
            gives_names=bool(names),
            feature_names=names if request.feature_names else (),
            n_features=cohort.features.shape[1],
            names_digest=cohort.names_digest,
            n_covariates=cohort.rows.n_covariates,
        )

    def census(self) -> Census:
        policy, counts, excluded = self._setup.policy, self._counts(), self.cohort.excluded
        if policy.simulated:
            census = Census(counts=pack(np.array(counts, dtype=np.int64)), excluded=excluded)
        else:
            self._require_classes(self._training)
            census = coarse_counts(counts, excluded, max(policy.min_count, 1))
        pack(self.cohort.outcome.cohort_sums(self._training), census.outcome)
        return census

    def site_scores(self, request: TallyRequest) -> Release:
        policy, release = self._setup.policy, self.evaluation.site_scores(request)
        if release.HasField("scores") and not policy.simulated:
            self._require_classes(self._training)
            self._require_classes(self.evaluation.predictions(request.predictions).targets)
            coarsen(release.scores.tally, self.cohort.outcome, policy.min_count)
        return release

    def tally(self, request: TallyRequest) -> list[np.ndarray]:
        """A step of the histogram that one site fills alone is not hidden by the sum."""
        policy, (counts, histogram, curve) = self._setup.policy, self.evaluation.tally(request)
        sizes = self.cohort.outcome.sizes_of(self.evaluation.predictions(request.predictions).targets)
        may_show = policy.site_figures and min(sizes) >= policy.min_count
        return [counts, histogram * (policy.simulated or may_show), curve]

    def note_trained(self, model_id: str) -> None:
        """So that `federated predict` can tell a saved model's training subjects from new ones."""
        if self._setup.folder and self._setup.files:
            from federated.data.fingerprints import write_trained

            rows = compress(self.cohort.features, self.evaluation.trains)
            write_trained(self._setup.folder, model_id, rows)

    @cached_property
    def basis(self) -> bytes:
        """All that a fit depends on here, so that none outlives a change of the data or of the folds."""
        digest = hashlib.sha256(self._setup.secret)
        for name, values in vars(self.cohort).items():
            if isinstance(values, np.ndarray):
                digest.update(name.encode())
                digest.update(np.ascontiguousarray(values).data)
        return digest.digest()

    def checkpoints(self, study: str) -> Checkpoints | None:
        """Where the site keeps that study's work on these data, if it has a folder."""
        if self._setup.folder is None:
            return None
        checkpoints = Checkpoints(self._setup.folder, self._checkpoints_name(study))
        checkpoints.save(_BASIS, [np.frombuffer(self.basis, dtype=np.int64)])
        return checkpoints

    def forget(self, study: str) -> list[np.ndarray]:
        """With it goes the work on data that have since changed, which may be of subjects who have left."""

        def is_stale(path: Path) -> bool:
            noted = Checkpoints(path.parents[1], path.name).load(_BASIS)
            return noted is not None and noted[0].tobytes() != self.basis

        if self._setup.folder:
            Checkpoints(self._setup.folder, self._checkpoints_name(study)).discard()
            discard_checkpoints(self._setup.folder, is_stale)
        return []

    def _checkpoints_name(self, study: str) -> str:
        return hashlib.sha256(self.basis + study.encode()).hexdigest()[:32]

    @property
    def _training(self) -> np.ndarray:
        return self.cohort.labels[self.evaluation.trains]

    def _require_classes(self, targets: np.ndarray) -> None:
        require_classes(self.cohort.outcome.sizes_of(targets), max(self._setup.policy.min_count, 1))

    def _counts(self) -> CohortCounts:
        cohort, subjects = self.cohort, len(self._training)
        excluded = sum(cohort.excluded.values())
        return CohortCounts(subjects, len(cohort.labels) - subjects, excluded, cohort.with_flat_regions)
