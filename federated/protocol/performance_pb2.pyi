from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PerformanceRequest(_message.Message):
    __slots__ = ("part", "point", "slope", "begin", "levels", "bins", "scores")
    class Begin(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Levels(_message.Message):
        __slots__ = ("hosts", "least")
        HOSTS_FIELD_NUMBER: _ClassVar[int]
        LEAST_FIELD_NUMBER: _ClassVar[int]
        hosts: _containers.RepeatedScalarFieldContainer[int]
        least: int
        def __init__(self, hosts: _Optional[_Iterable[int]] = ..., least: _Optional[int] = ...) -> None: ...
    class Bins(_message.Message):
        __slots__ = ("start", "least")
        START_FIELD_NUMBER: _ClassVar[int]
        LEAST_FIELD_NUMBER: _ClassVar[int]
        start: int
        least: int
        def __init__(self, start: _Optional[int] = ..., least: _Optional[int] = ...) -> None: ...
    class Scores(_message.Message):
        __slots__ = ("group_of_level", "cuts", "weights")
        GROUP_OF_LEVEL_FIELD_NUMBER: _ClassVar[int]
        CUTS_FIELD_NUMBER: _ClassVar[int]
        WEIGHTS_FIELD_NUMBER: _ClassVar[int]
        group_of_level: _containers.RepeatedScalarFieldContainer[int]
        cuts: _containers.RepeatedScalarFieldContainer[int]
        weights: _array_pb2.Array
        def __init__(self, group_of_level: _Optional[_Iterable[int]] = ..., cuts: _Optional[_Iterable[int]] = ..., weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    PART_FIELD_NUMBER: _ClassVar[int]
    POINT_FIELD_NUMBER: _ClassVar[int]
    SLOPE_FIELD_NUMBER: _ClassVar[int]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    BINS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    part: str
    point: int
    slope: float
    begin: PerformanceRequest.Begin
    levels: PerformanceRequest.Levels
    bins: PerformanceRequest.Bins
    scores: PerformanceRequest.Scores
    def __init__(self, part: _Optional[str] = ..., point: _Optional[int] = ..., slope: _Optional[float] = ..., begin: _Optional[_Union[PerformanceRequest.Begin, _Mapping]] = ..., levels: _Optional[_Union[PerformanceRequest.Levels, _Mapping]] = ..., bins: _Optional[_Union[PerformanceRequest.Bins, _Mapping]] = ..., scores: _Optional[_Union[PerformanceRequest.Scores, _Mapping]] = ...) -> None: ...

class KeepPredictionsRequest(_message.Message):
    __slots__ = ("model_id", "parts", "point_of_fold", "point", "slope")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    POINT_OF_FOLD_FIELD_NUMBER: _ClassVar[int]
    POINT_FIELD_NUMBER: _ClassVar[int]
    SLOPE_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    parts: _containers.RepeatedScalarFieldContainer[str]
    point_of_fold: _containers.RepeatedScalarFieldContainer[int]
    point: int
    slope: float
    def __init__(self, model_id: _Optional[str] = ..., parts: _Optional[_Iterable[str]] = ..., point_of_fold: _Optional[_Iterable[int]] = ..., point: _Optional[int] = ..., slope: _Optional[float] = ...) -> None: ...
