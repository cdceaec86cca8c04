from federated.protocol import array_pb2 as _array_pb2
from federated.protocol import blocks_pb2 as _blocks_pb2
from federated.protocol import calibration_pb2 as _calibration_pb2
from federated.protocol import cohort_pb2 as _cohort_pb2
from federated.protocol import columns_pb2 as _columns_pb2
from federated.protocol import comparison_pb2 as _comparison_pb2
from federated.protocol import gp_pb2 as _gp_pb2
from federated.protocol import masking_pb2 as _masking_pb2
from federated.protocol import overlap_pb2 as _overlap_pb2
from federated.protocol import participants_pb2 as _participants_pb2
from federated.protocol import performance_pb2 as _performance_pb2
from federated.protocol import preparation_pb2 as _preparation_pb2
from federated.protocol import private_pb2 as _private_pb2
from federated.protocol import recovery_pb2 as _recovery_pb2
from federated.protocol import scoring_pb2 as _scoring_pb2
from federated.protocol import solver_pb2 as _solver_pb2
from federated.protocol import statistics_pb2 as _statistics_pb2
from federated.protocol import weights_pb2 as _weights_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Request(_message.Message):
    __slots__ = ("solver", "screening", "open", "side_counts", "targets", "search", "grid", "resample", "tally", "moments", "calibration", "interval", "save", "preparation", "gp", "spread", "mean", "as_new_site", "recall", "forget", "comparison", "columns", "headcount", "breakdown", "performance", "keep_predictions", "membership", "blocks", "noisy_sum", "private_save", "statistics", "permutation", "overlap_test", "small_counts", "overlap", "schema", "census", "site_scores", "weights", "rules", "site_table", "private_open", "estimates", "masking", "call", "masked", "sits_out", "block", "guess", "secret")
    SOLVER_FIELD_NUMBER: _ClassVar[int]
    SCREENING_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    SIDE_COUNTS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    RESAMPLE_FIELD_NUMBER: _ClassVar[int]
    TALLY_FIELD_NUMBER: _ClassVar[int]
    MOMENTS_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    GP_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    AS_NEW_SITE_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    FORGET_FIELD_NUMBER: _ClassVar[int]
    COMPARISON_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    HEADCOUNT_FIELD_NUMBER: _ClassVar[int]
    BREAKDOWN_FIELD_NUMBER: _ClassVar[int]
    PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    KEEP_PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MEMBERSHIP_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    NOISY_SUM_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_SAVE_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    PERMUTATION_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_TEST_FIELD_NUMBER: _ClassVar[int]
    SMALL_COUNTS_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    CENSUS_FIELD_NUMBER: _ClassVar[int]
    SITE_SCORES_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    SITE_TABLE_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_OPEN_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    MASKING_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    MASKED_FIELD_NUMBER: _ClassVar[int]
    SITS_OUT_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    GUESS_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    solver: _solver_pb2.SolverRequest
    screening: _cohort_pb2.ScreeningRequest
    open: _cohort_pb2.OpenRequest
    side_counts: _cohort_pb2.SideCountsRequest
    targets: _cohort_pb2.TargetsRequest
    search: _scoring_pb2.SearchRequest
    grid: _scoring_pb2.GridRequest
    resample: _scoring_pb2.ResampleRequest
    tally: _scoring_pb2.TallyRequest
    moments: _calibration_pb2.MomentsRequest
    calibration: _calibration_pb2.CalibrationRequest
    interval: _scoring_pb2.IntervalRequest
    save: _weights_pb2.SaveRequest
    preparation: _preparation_pb2.PreparationRequest
    gp: _gp_pb2.GpRequest
    spread: _scoring_pb2.SpreadRequest
    mean: _scoring_pb2.MeanRequest
    as_new_site: _scoring_pb2.AsNewSiteRequest
    recall: _recovery_pb2.RecallRequest
    forget: _recovery_pb2.ForgetRequest
    comparison: _comparison_pb2.ComparisonRequest
    columns: _columns_pb2.ColumnsRequest
    headcount: _participants_pb2.HeadcountRequest
    breakdown: _participants_pb2.BreakdownRequest
    performance: _performance_pb2.PerformanceRequest
    keep_predictions: _performance_pb2.KeepPredictionsRequest
    membership: _scoring_pb2.TallyRequest
    blocks: _blocks_pb2.BlocksRequest
    noisy_sum: _private_pb2.NoisySumRequest
    private_save: _private_pb2.PrivateSaveRequest
    statistics: _statistics_pb2.StatisticsRequest
    permutation: _statistics_pb2.PermutationRequest
    overlap_test: _overlap_pb2.OverlapTestRequest
    small_counts: _participants_pb2.SmallCountsRequest
    overlap: _overlap_pb2.OverlapRequest
    schema: _cohort_pb2.SchemaRequest
    census: _cohort_pb2.CensusRequest
    site_scores: _scoring_pb2.TallyRequest
    weights: _weights_pb2.WeightsRequest
    rules: _participants_pb2.RulesRequest
    site_table: _participants_pb2.SiteTableRequest
    private_open: _private_pb2.PrivateOpenRequest
    estimates: _statistics_pb2.EstimatesRequest
    masking: _masking_pb2.MaskingRequest
    call: Call
    masked: bool
    sits_out: str
    block: int
    guess: _masking_pb2.Exponents
    secret: _masking_pb2.FromEach
    def __init__(self, solver: _Optional[_Union[_solver_pb2.SolverRequest, _Mapping]] = ..., screening: _Optional[_Union[_cohort_pb2.ScreeningRequest, _Mapping]] = ..., open: _Optional[_Union[_cohort_pb2.OpenRequest, _Mapping]] = ..., side_counts: _Optional[_Union[_cohort_pb2.SideCountsRequest, _Mapping]] = ..., targets: _Optional[_Union[_cohort_pb2.TargetsRequest, _Mapping]] = ..., search: _Optional[_Union[_scoring_pb2.SearchRequest, _Mapping]] = ..., grid: _Optional[_Union[_scoring_pb2.GridRequest, _Mapping]] = ..., resample: _Optional[_Union[_scoring_pb2.ResampleRequest, _Mapping]] = ..., tally: _Optional[_Union[_scoring_pb2.TallyRequest, _Mapping]] = ..., moments: _Optional[_Union[_calibration_pb2.MomentsRequest, _Mapping]] = ..., calibration: _Optional[_Union[_calibration_pb2.CalibrationRequest, _Mapping]] = ..., interval: _Optional[_Union[_scoring_pb2.IntervalRequest, _Mapping]] = ..., save: _Optional[_Union[_weights_pb2.SaveRequest, _Mapping]] = ..., preparation: _Optional[_Union[_preparation_pb2.PreparationRequest, _Mapping]] = ..., gp: _Optional[_Union[_gp_pb2.GpRequest, _Mapping]] = ..., spread: _Optional[_Union[_scoring_pb2.SpreadRequest, _Mapping]] = ..., mean: _Optional[_Union[_scoring_pb2.MeanRequest, _Mapping]] = ..., as_new_site: _Optional[_Union[_scoring_pb2.AsNewSiteRequest, _Mapping]] = ..., recall: _Optional[_Union[_recovery_pb2.RecallRequest, _Mapping]] = ..., forget: _Optional[_Union[_recovery_pb2.ForgetRequest, _Mapping]] = ..., comparison: _Optional[_Union[_comparison_pb2.ComparisonRequest, _Mapping]] = ..., columns: _Optional[_Union[_columns_pb2.ColumnsRequest, _Mapping]] = ..., headcount: _Optional[_Union[_participants_pb2.HeadcountRequest, _Mapping]] = ..., breakdown: _Optional[_Union[_participants_pb2.BreakdownRequest, _Mapping]] = ..., performance: _Optional[_Union[_performance_pb2.PerformanceRequest, _Mapping]] = ..., keep_predictions: _Optional[_Union[_performance_pb2.KeepPredictionsRequest, _Mapping]] = ..., membership: _Optional[_Union[_scoring_pb2.TallyRequest, _Mapping]] = ..., blocks: _Optional[_Union[_blocks_pb2.BlocksRequest, _Mapping]] = ..., noisy_sum: _Optional[_Union[_private_pb2.NoisySumRequest, _Mapping]] = ..., private_save: _Optional[_Union[_private_pb2.PrivateSaveRequest, _Mapping]] = ..., statistics: _Optional[_Union[_statistics_pb2.StatisticsRequest, _Mapping]] = ..., permutation: _Optional[_Union[_statistics_pb2.PermutationRequest, _Mapping]] = ..., overlap_test: _Optional[_Union[_overlap_pb2.OverlapTestRequest, _Mapping]] = ..., small_counts: _Optional[_Union[_participants_pb2.SmallCountsRequest, _Mapping]] = ..., overlap: _Optional[_Union[_overlap_pb2.OverlapRequest, _Mapping]] = ..., schema: _Optional[_Union[_cohort_pb2.SchemaRequest, _Mapping]] = ..., census: _Optional[_Union[_cohort_pb2.CensusRequest, _Mapping]] = ..., site_scores: _Optional[_Union[_scoring_pb2.TallyRequest, _Mapping]] = ..., weights: _Optional[_Union[_weights_pb2.WeightsRequest, _Mapping]] = ..., rules: _Optional[_Union[_participants_pb2.RulesRequest, _Mapping]] = ..., site_table: _Optional[_Union[_participants_pb2.SiteTableRequest, _Mapping]] = ..., private_open: _Optional[_Union[_private_pb2.PrivateOpenRequest, _Mapping]] = ..., estimates: _Optional[_Union[_statistics_pb2.EstimatesRequest, _Mapping]] = ..., masking: _Optional[_Union[_masking_pb2.MaskingRequest, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., masked: bool = ..., sits_out: _Optional[str] = ..., block: _Optional[int] = ..., guess: _Optional[_Union[_masking_pb2.Exponents, _Mapping]] = ..., secret: _Optional[_Union[_masking_pb2.FromEach, _Mapping]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("operation", "arrays")
    class ArraysEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _array_pb2.Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    operation: str
    arrays: _containers.MessageMap[str, _array_pb2.Array]
    def __init__(self, operation: _Optional[str] = ..., arrays: _Optional[_Mapping[str, _array_pb2.Array]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("summands", "release", "failure", "masking")
    SUMMANDS_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    MASKING_FIELD_NUMBER: _ClassVar[int]
    summands: Arrays
    release: Release
    failure: Failure
    masking: _masking_pb2.MaskingReply
    def __init__(self, summands: _Optional[_Union[Arrays, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., masking: _Optional[_Union[_masking_pb2.MaskingReply, _Mapping]] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("withheld", "schema", "census", "scores", "weights", "rules", "site_table", "letters", "estimates", "transform", "names", "links", "token")
    class TransformEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _array_pb2.Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    WITHHELD_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    CENSUS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    SITE_TABLE_FIELD_NUMBER: _ClassVar[int]
    LETTERS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    TRANSFORM_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    LINKS_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    withheld: str
    schema: _cohort_pb2.Schema
    census: _cohort_pb2.Census
    scores: _scoring_pb2.SiteScores
    weights: _array_pb2.Array
    rules: _participants_pb2.Rules
    site_table: _array_pb2.Array
    letters: _masking_pb2.FromEach
    estimates: _array_pb2.Array
    transform: _containers.MessageMap[str, _array_pb2.Array]
    names: str
    links: _containers.RepeatedScalarFieldContainer[float]
    token: bytes
    def __init__(self, withheld: _Optional[str] = ..., schema: _Optional[_Union[_cohort_pb2.Schema, _Mapping]] = ..., census: _Optional[_Union[_cohort_pb2.Census, _Mapping]] = ..., scores: _Optional[_Union[_scoring_pb2.SiteScores, _Mapping]] = ..., weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., rules: _Optional[_Union[_participants_pb2.Rules, _Mapping]] = ..., site_table: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., letters: _Optional[_Union[_masking_pb2.FromEach, _Mapping]] = ..., estimates: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., transform: _Optional[_Mapping[str, _array_pb2.Array]] = ..., names: _Optional[str] = ..., links: _Optional[_Iterable[float]] = ..., token: _Optional[bytes] = ...) -> None: ...

class Arrays(_message.Message):
    __slots__ = ("arrays",)
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    arrays: _containers.RepeatedCompositeFieldContainer[_array_pb2.Array]
    def __init__(self, arrays: _Optional[_Iterable[_Union[_array_pb2.Array, _Mapping]]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("cause", "is_input_error")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    IS_INPUT_ERROR_FIELD_NUMBER: _ClassVar[int]
    cause: str
    is_input_error: bool
    def __init__(self, cause: _Optional[str] = ..., is_input_error: bool = ...) -> None: ...
