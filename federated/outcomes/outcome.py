"""What every outcome has. A site calls the methods that take subjects, and the coordinator those of sums."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.protocol.scoring_pb2 import SiteScores
from federated.results.fields import CohortSummary, Estimate, ScoreKey, Scores
from federated.validation.calibration import Floats

UNDEFINED: Estimate = {"value": None, "low": None, "high": None}
Figures = Mapping[str, Any]  # as results hold them
Sums = Sequence[np.ndarray]


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class Score(NamedTuple):
    key: ScoreKey  # in results
    criterion: str  # in settings
    title: str  # in a sentence
    short: str  # over a column
    is_error: bool = False  # less is better, and it has the target's unit

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]


class TableColumn(NamedTuple):
    """A figure that tables show beside the first two scores."""

    key: str  # in results
    of_sites: str  # its heading in a table of sites, if it is there
    of_models: str  # and in a comparison
    in_csv: str
    digits: int = 3


class Wording(NamedTuple):
    """What a report says that depends on the outcome."""

    model: str  # after "a penalised linear"
    baseline: str  # the linear model of the covariates alone, at the start of a sentence
    guess: str  # what knowing only the site predicts: its …
    guess_heading: str
    guessing: str
    undefined: str  # why there is no headline
    headline: str  # what it means
    sites_key: str  # beneath a table of sites
    models_key: str  # beneath a comparison
    averaging: str  # how the sites' scores became the headline
    intervals: str  # their method, with {} where `source` is cited
    source: str = ""
    at_new_site: str = ""  # beneath the scores of sites that did not train


@dataclass(frozen=True)
class Predictions:
    """Decisions about subjects whom the deciding fit did not see."""

    decisions: Floats  # models × subjects, and × classes if there are more than two
    targets: np.ndarray
    groups: NDArray[np.intp]
    folds: NDArray[np.intp]
    shares: Floats = field(default_factory=lambda: np.ones(1))  # of the models, where they are averaged

    def pick(self, model_of_fold: NDArray[np.intp]) -> "Predictions":
        chosen = self.decisions[model_of_fold[self.folds], np.arange(len(self.folds))]
        return replace(self, decisions=chosen[None])

    def take(self, rows: NDArray[np.bool_]) -> "Predictions":
        return Predictions(self.decisions[:, rows], self.targets[rows], self.groups[rows], self.folds[rows])


class Outcome(ABC):
    name: ClassVar[str]
    noun: ClassVar[str]  # what is predicted, in a sentence
    losses: ClassVar[tuple[str, ...]]  # the first is the default
    baseline_loss: ClassVar[str]  # for the covariates alone
    # The first is the headline, which knowing the site cannot inflate. The second has a baseline that does.
    scores: ClassVar[tuple[Score, ...]]
    columns: ClassVar[tuple[TableColumn, ...]]
    words: ClassVar[Wording]
    chance: ClassVar[float]  # the headline of knowing only the site
    unscorable: ClassVar[str]  # the cause and the remedy, if no site `can_score`
    unparsed: ClassVar[str]  # the same, after "A value of the column"
    dtype: ClassVar[type[np.generic]]  # of the targets
    n_moments: ClassVar[int]

    centre, deviation = 0.0, 1.0  # sites fit (target − centre) / deviation

    @classmethod
    def described_by(cls, description: Figures) -> Self:
        """As far as scoring and predicting need it; see `describe`."""
        return cls()

    @property
    def setting(self) -> str:
        """What tells a study without [data] of it."""
        return f'loss = "{self.losses[0]}"'

    @property
    def n_models(self) -> int:
        """Where there are several, each subject has a decision for each."""
        return 1

    @property
    def reads_numbers(self) -> bool:
        return False

    @property
    def stated(self) -> tuple[str, ...]:
        """The values of its column that the settings name."""
        return ()

    def definition(self, column: str | None) -> dict[str, Any]:
        """What the column's values stand for, as results and saved models record it under `classes`."""
        return {"label": column}

    def score_for(self, criterion: str) -> Score:
        return {score.criterion: score for score in self.scores}[criterion]

    def named(self, values: Floats) -> Any:
        """One value for each of `scores`, as results hold them: by key, and None for NaN."""
        pairs = zip(self.scores, values.ravel().tolist(), strict=True)
        return {score.key: None if np.isnan(value) else value for score, value in pairs}

    @abstractmethod
    def explain(self, definition: Figures | None) -> str:
        """What is predicted, in a sentence. Real sites keep their definitions to themselves."""

    @abstractmethod
    def parse(self, cell: str) -> float | None:
        """The target that a cell of the subject table stands for: NaN if it is in no class, on purpose."""

    @abstractmethod
    def call(self, decision: Any) -> str | float:
        """The prediction for a decision, or what a target is called."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> NDArray[np.intp]:
        """Numbers from 0, each of which is spread evenly over the folds."""

    @abstractmethod
    def cohort_sums(self, targets: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def cohort_figures(self, sums: np.ndarray) -> CohortSummary: ...

    def scale_sums(self, targets: np.ndarray) -> Floats:
        """Unlike `cohort_sums`, these are never released for one site."""
        return np.zeros(0)

    @abstractmethod
    def settled(self, cohort: Figures, scale_sums: Floats) -> Self:
        """For all sites' training subjects. Raises an InputError if nothing can be learnt from them."""

    def describe(self) -> CohortSummary:
        """For results and saved models."""
        return {}

    def publishable(self, cohort: CohortSummary, *, is_rounded: bool) -> CohortSummary:
        """If its counts are rounded, nothing may show how a withheld site's subjects are divided."""
        return cohort | {"one_class_sites": None} if is_rounded else cohort

    def require(self, given: "Outcome") -> None:
        """That a model of this outcome is given data of its kind."""
        if given.noun != self.noun:
            raise InputError(
                f"The study predicts {self.noun}, but [data] gives {given.noun}. Change [data]; or, under "
                f"[model], use the linear model with {given.setting}."
            )

    @abstractmethod
    def classes(self, figures: Figures) -> dict[str, int]:
        """How many of a cohort, or of the scored subjects, are in each. Empty if there are none."""

    def class_sizes(self, figures: Figures) -> list[int]:
        """Figures are released only if none of these is small."""
        return list(self.classes(figures).values()) or [figures["subjects"]]

    def figures_of(self, targets: np.ndarray) -> Figures:
        return {"subjects": len(targets), **self.cohort_figures(self.cohort_sums(targets))}

    def sizes_of(self, targets: np.ndarray) -> list[int]:
        """At a site, which may know of more that must not be small."""
        return self.class_sizes(self.figures_of(targets))

    def class_of(self, targets: np.ndarray) -> NDArray[np.intp]:
        """Each subject's place in `class_sizes`."""
        places = np.zeros(len(targets), dtype=np.intp)
        for value in np.unique(targets) if self.classes(self.figures_of(targets)) else ():
            places[targets == value] = np.argmax(self.class_sizes(self.figures_of(np.array([value]))))
        return places

    def count_classes(self, targets: Sequence[float | None], n_classes: int) -> NDArray[np.int64]:
        """Of rows that may have no target, which come last."""
        known = np.array([target for target in targets if target is not None], dtype=self.dtype)
        places = self.class_of(known) if known.size else known.astype(np.intp)
        return np.append(np.bincount(places, minlength=n_classes), len(targets) - len(known))

    @abstractmethod
    def can_score(self, predictions: Predictions) -> bool:
        """Whether the headline is defined."""

    @abstractmethod
    def score_sums(self, predictions: Predictions, draws: NDArray[np.uint8] | None = None) -> list[Floats]:
        """Each is … × resamples × (models or 1). `draws` is subjects × resamples: how often each counts."""

    @abstractmethod
    def score_values(self, sums: Sums) -> Floats:
        """`scores` × resamples × models. NaN where no site could give one."""

    @abstractmethod
    def moments(self, decisions: Floats, trains: NDArray[np.bool_], targets: np.ndarray) -> Floats:
        """What a site keeps of one fit's decisions, on those who trained and those who did not."""

    @abstractmethod
    def separations(self, moments: Floats) -> Floats:
        """For each model of models × folds × moments: how far decisions follow the targets among the subjects
        whom the fits left out, and among as many of those whom they trained on.
        """

    @abstractmethod
    def interval_sums(self, own: Predictions, baseline: Predictions) -> Floats:
        """`baseline` is the same subjects under the model that this one is compared with."""

    @abstractmethod
    def intervals(
        self, sums: Floats, values: Scores, uncorrected: Scores, noise: float, folds: int
    ) -> tuple[dict[ScoreKey, Estimate], float]:
        """For each of `values` that is defined; and how the headline's error follows the baseline's."""

    @abstractmethod
    def tally(self, predictions: Predictions, training: np.ndarray, least: int) -> list[np.ndarray]:
        """The fields of the Tally message, for one model. `training` are the training subjects' targets."""

    @abstractmethod
    def figures(self, tally: Sums, is_held_out: bool) -> Scores: ...

    def tally_fault(self, totals: Floats, least: int) -> str | None:
        """Why a real site withholds its own tally although its classes are large enough, if it does."""
        return None

    def baseline_of_sites(self, released: Iterable[SiteScores], subjects: int) -> Figures:
        """More figures of knowing only the site, from what the sites release."""
        return {}
