"""The types of a classifier's results and of a comparison. docs/reference/results.md gives each field.

They are plain dicts, as in the files. A field that is not required is absent where it has no meaning, or from
the results of an earlier release.
"""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Stored: TypeAlias = Any  # the content of any results file: `Results`, a `Comparison` or another analysis's
Part = Literal["cross_validation", "held_out", "leave_site_out"]
# The scores that have intervals.
ScoreKey = Literal["within_site_auc", "accuracy", "within_site_r2", "mean_error", "within_site_r"]
# The ways in which a model is scored.
PARTS: dict[Part, str] = {
    "cross_validation": "cross-validation",
    "held_out": "held-out",
    "leave_site_out": "left-out",
}
BY_POLICY = "the site's policy"  # why it withholds
_NEARLY_ALL = 0.75  # of the features; stability cannot exceed 1 less the share that is selected


class Estimate(TypedDict):
    """With its 95% interval."""

    value: float | None
    low: float | None
    high: float | None


class Intervals(TypedDict, total=False):
    method: str  # of cross-validation
    within_site_auc: Estimate
    accuracy: Estimate
    within_site_r2: Estimate
    mean_error: Estimate
    within_site_r: Estimate
    lead: Estimate  # over the covariates


class Scores(TypedDict, total=False):
    """Of all sites, or of one. A site that keeps them back has only `withheld`."""

    withheld: str
    sites_scored: int
    subjects: int
    cases: int
    subjects_in_auc: int
    correct: int
    accuracy: float | None
    sensitivity: float | None
    specificity: float | None
    balanced_score: float | None
    within_site_auc: float | None
    auc: float | None
    class_sizes: list[int]
    class_auc: list[float | None]
    mean_sensitivity: float | None
    confusion: list[list[int]]
    within_site_r2: float | None
    mean_error: float | None
    within_site_r: float | None
    baseline: dict[str, float | None]  # the scores of knowing only the site
    roc: list[float] | None
    within_site_roc: list[float] | None
    binomial_p: float | None
    stability: float | None
    log_predictive_density: float | None
    intervals: Intervals
    cell_of_site: list[int]
    unconverged: int


class CohortSummary(TypedDict, total=False):
    """As `Scores`."""

    withheld: str
    sites: int
    features: int
    measure: str
    feature_names: list[str] | None
    covariates: list[str]
    classes: dict[str, Any] | None
    subjects: int
    cases: int
    held_out: int
    excluded: int
    excluded_by_reason: dict[str, int]
    with_flat_regions: int
    one_class: bool
    one_class_sites: int | None
    outcome: str  # absent for two classes
    class_names: list[str]
    class_sizes: list[int]
    one_class_models: int | None
    target_mean: float
    target_scale: float
    constant: bool
    constant_sites: int | None


class SiteResults(TypedDict):
    name: str
    cohort: CohortSummary
    cross_validation: Scores | None
    held_out: Scores | None
    leave_site_out: Scores | None


class SearchSummary(TypedDict, total=False):
    folds: int
    fits: int
    rounds: int
    unconverged: int
    hyperparameters: list[dict[str, float]]  # of each fold, where they are learnt
    # Where they are chosen from a grid.
    criterion: str
    nested: bool
    tol: float
    worst_gap: float | None
    cells: list[dict[str, float]]
    best_cell: int
    cell_of_fold: list[int]
    on_edge: dict[str, str]


class ByNetwork(TypedDict):
    names: list[str]
    edges: list[list[int]]
    selected: list[list[int | None]]
    n_largest: int | None
    largest: list[list[int | None]] | None


class FinalModel(TypedDict, total=False):
    id: str
    classifier: str  # absent for the linear one
    features: list[str]
    shrinkage: float
    thresholds: bool
    rounds: int
    converged: bool
    # Of a model whose hyperparameters are learnt.
    inference: str
    hyperparameters: dict[str, float]
    on_bounds: dict[str, str]
    log_marginal_likelihood: float
    # Of a penalised one.
    penalty: str
    coupling: str
    loss: str
    class_weight: str | tuple[float, ...] | None
    fit_intercept: bool
    solver: str
    lam: float
    gamma: float
    mu: float
    calibrated: bool
    objective: float | None
    gap: float | None
    tol: float
    trace: list[list[float]]
    # Of one that selects features.
    sparsity: float
    selected: list[int] | None
    fold_counts: list[int] | None
    largest: list[int] | None
    signs: list[int] | None
    n_selected: int
    by_network: ByNetwork | None


class Confounds(TypedDict):
    covariates: int
    estimate: Intervals | None
    held_out: Intervals | None


class PermutationTest(TypedDict):
    permutations: int
    within_site_auc: NotRequired[float]
    within_site_r2: NotRequired[float]
    p: float
    null: list[float | None]


class SelectionFrequency(TypedDict):
    refits: int
    unconverged: int
    counts: list[int] | None


class Cell(TypedDict, total=False):
    """Of one class in Table 1: a `count` in a category, or else a mean. Shareable ones lack the first two."""

    n: int  # who have a value
    unusual: int  # of them, whose value is not the commonest at their site
    count: int
    mean: float
    sd: float
    difference: float | None  # standardised, from the next class; only where sharing has made those coarse


class TableRow(TypedDict):
    name: str
    level: str | None  # the category that is counted
    missing: list[int]  # among training subjects, and among held-out ones
    training: list[Cell] | None
    held_out: list[Cell] | None
    sites: dict[str, list[Cell]]


class Exclusion(TypedDict):
    rule: str
    rows: int
    by_class: list[int] | None  # and then those of no known class


class Statement(TypedDict):
    text: str
    sites: list[str] | None  # if it is not true of all


class Participants(TypedDict, total=False):
    not_approved_at: list[str]  # and then there is nothing else
    min_count: int
    methods: list[Statement]
    criteria: list[Statement]
    exclusions: list[Exclusion]
    held_out: list[int]  # by class, of those who are scored
    table: list[TableRow]
    unmatched: dict[str, str]  # how the sites write a covariate differently, so that it is left out


class Subgroup(TypedDict, total=False):
    name: str
    subjects: int
    cases: int
    score: Estimate  # the headline
    sensitivity: Estimate
    specificity: Estimate


class Calibration(TypedDict):
    brier: Estimate
    brier_of_sites: float  # of giving everybody their site's share of cases
    curve: list[list[float]]  # for each bin: the mean probability, and the share of cases with its interval


class Performance(TypedDict, total=False):
    rates: dict[str, Estimate]
    calibration: Calibration
    subgroups: list[Subgroup]
    with_covariates: dict[str, Estimate]  # their `score` together, and its `gain` over the covariates'


class BlockResults(TypedDict, total=False):
    """One block of features. A Gaussian process's have only the first three."""

    name: str
    cohort: CohortSummary  # only what its features are
    model: FinalModel
    search: SearchSummary
    selection_frequency: SelectionFrequency | None
    atlas: dict[str, Any] | None
    weight: float
    weight_of_fold: list[float]
    alone: Intervals
    without: Estimate  # the headline of all the other blocks
    adds: Estimate | None  # the lead of all blocks over that


class Record(TypedDict, total=False):
    """How a study or a comparison was run."""

    format: int
    version: str
    restricted: bool
    libraries: dict[str, str]
    engine: str
    seed: int | None
    privacy: dict[str, Any]
    study_hash: str
    seconds: dict[str, float]
    traffic: dict[str, int]
    sent: dict[str, dict[str, list[int]]]
    unused_sites: dict[str, int | None]
    atlas: dict[str, Any] | None


class Results(Record):
    cohort: CohortSummary
    interval_method: NotRequired[str]
    estimate: Intervals | None
    confounds: Confounds | None
    permutation_test: PermutationTest | None
    cross_validation: Scores | None
    held_out: Scores | None
    leave_site_out: Scores | None
    sites: list[SiteResults]
    search: SearchSummary | None
    model: FinalModel
    selection_frequency: SelectionFrequency | None
    membership_auc: NotRequired[float | None]  # how well the sites' final models tell who trained
    participants: NotRequired[Participants]
    performance: NotRequired[dict[Part, Performance]]
    held_out_sites: NotRequired["Results"]  # as a study of its own, with a cohort and held-out scores
    names: NotRequired[dict[str, str]]  # from [report]
    blocks: NotRequired[list[BlockResults]]
    resumed: NotRequired[dict[str, int]]
    rounded: NotRequired[list[str]]


class Entry(TypedDict):
    name: str
    reused: bool
    reason: str | None  # why it did not run
    results: Results | None


class Comparison(Record):
    models: list[Entry]


def is_restricted(record: Record) -> bool:
    """Format 1 did not say, and held everything. So do an estimator's results."""
    return bool(record.get("restricted", True))


def min_count(record: Record) -> int:
    """Real sites keep their own to themselves, and are taken to have the default."""
    return record["privacy"].get("min_count", 5)


def of_block(results: Results, block: BlockResults) -> Results:
    """As if the study had been of this block alone, as far as its fits and features go."""
    own: Stored = {key: block.get(key) for key in ("model", "search", "selection_frequency", "atlas")}
    own |= {
        "cohort": results["cohort"] | block["cohort"],
        "leave_site_out": None,
        "blocks": [],
        "resumed": None,
    }
    return results | own


def scored_parts(results: Results) -> dict[Part, Scores]:
    """Those in which anybody was scored."""
    return {part: scores for part in PARTS if (scores := results.get(part)) and scores["subjects"]}


def site_scores(results: Results, part: Part) -> dict[str, Scores]:
    return {site["name"]: scores for site in results["sites"] if (scores := site.get(part))}


def n_selected(model: FinalModel) -> int:
    return model.get("n_selected") or len(model.get("selected") or ())


def selects_nearly_all(n_selected: int, n_features: int) -> bool:
    """Then any two fits agree, and how often a feature is selected says nothing of it."""
    return n_selected > _NEARLY_ALL * n_features
