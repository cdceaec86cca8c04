from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SearchRequest(_message.Message):
    __slots__ = ("folds", "points", "nested", "permutations")
    FOLDS_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    NESTED_FIELD_NUMBER: _ClassVar[int]
    PERMUTATIONS_FIELD_NUMBER: _ClassVar[int]
    folds: int
    points: int
    nested: bool
    permutations: int
    def __init__(self, folds: _Optional[int] = ..., points: _Optional[int] = ..., nested: bool = ..., permutations: _Optional[int] = ...) -> None: ...

class SpreadRequest(_message.Message):
    __slots__ = ("split",)
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    split: int
    def __init__(self, split: _Optional[int] = ...) -> None: ...

class GridRequest(_message.Message):
    __slots__ = ("outer_fold", "resamples", "permuted")
    OUTER_FOLD_FIELD_NUMBER: _ClassVar[int]
    RESAMPLES_FIELD_NUMBER: _ClassVar[int]
    PERMUTED_FIELD_NUMBER: _ClassVar[int]
    outer_fold: int
    resamples: int
    permuted: bool
    def __init__(self, outer_fold: _Optional[int] = ..., resamples: _Optional[int] = ..., permuted: bool = ...) -> None: ...

class Predictions(_message.Message):
    __slots__ = ("point_of_fold", "as_new_site")
    POINT_OF_FOLD_FIELD_NUMBER: _ClassVar[int]
    AS_NEW_SITE_FIELD_NUMBER: _ClassVar[int]
    point_of_fold: _containers.RepeatedScalarFieldContainer[int]
    as_new_site: bool
    def __init__(self, point_of_fold: _Optional[_Iterable[int]] = ..., as_new_site: bool = ...) -> None: ...

class MeanRequest(_message.Message):
    __slots__ = ("weights",)
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    weights: _array_pb2.Array
    def __init__(self, weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...

class AsNewSiteRequest(_message.Message):
    __slots__ = ("site", "mean")
    SITE_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    site: str
    mean: _array_pb2.Array
    def __init__(self, site: _Optional[str] = ..., mean: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...

class ResampleRequest(_message.Message):
    __slots__ = ("point_of_resample",)
    POINT_OF_RESAMPLE_FIELD_NUMBER: _ClassVar[int]
    point_of_resample: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, point_of_resample: _Optional[_Iterable[int]] = ...) -> None: ...

class IntervalRequest(_message.Message):
    __slots__ = ("predictions", "points", "is_baseline", "is_rival")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    IS_BASELINE_FIELD_NUMBER: _ClassVar[int]
    IS_RIVAL_FIELD_NUMBER: _ClassVar[int]
    predictions: Predictions
    points: _containers.RepeatedScalarFieldContainer[int]
    is_baseline: bool
    is_rival: bool
    def __init__(self, predictions: _Optional[_Union[Predictions, _Mapping]] = ..., points: _Optional[_Iterable[int]] = ..., is_baseline: bool = ..., is_rival: bool = ...) -> None: ...

class TallyRequest(_message.Message):
    __slots__ = ("predictions",)
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    predictions: Predictions
    def __init__(self, predictions: _Optional[_Union[Predictions, _Mapping]] = ...) -> None: ...

class Tally(_message.Message):
    __slots__ = ("counts", "histogram", "curve")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    HISTOGRAM_FIELD_NUMBER: _ClassVar[int]
    CURVE_FIELD_NUMBER: _ClassVar[int]
    counts: _array_pb2.Array
    histogram: _array_pb2.Array
    curve: _array_pb2.Array
    def __init__(self, counts: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., histogram: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., curve: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...

class SiteScores(_message.Message):
    __slots__ = ("tally", "training_share", "stability")
    TALLY_FIELD_NUMBER: _ClassVar[int]
    TRAINING_SHARE_FIELD_NUMBER: _ClassVar[int]
    STABILITY_FIELD_NUMBER: _ClassVar[int]
    tally: Tally
    training_share: float
    stability: float
    def __init__(self, tally: _Optional[_Union[Tally, _Mapping]] = ..., training_share: _Optional[float] = ..., stability: _Optional[float] = ...) -> None: ...
