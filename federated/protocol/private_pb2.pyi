from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PrivateOpenRequest(_message.Message):
    __slots__ = ("epsilon", "delta", "feature_names", "is_number")
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    FEATURE_NAMES_FIELD_NUMBER: _ClassVar[int]
    IS_NUMBER_FIELD_NUMBER: _ClassVar[int]
    epsilon: float
    delta: float
    feature_names: bool
    is_number: bool
    def __init__(self, epsilon: _Optional[float] = ..., delta: _Optional[float] = ..., feature_names: bool = ..., is_number: bool = ...) -> None: ...

class NoisySumRequest(_message.Message):
    __slots__ = ("step", "share", "statistic", "tokens", "epsilon", "delta", "modes", "centre", "scale", "in_octaves", "radius", "weights", "intercept", "targets", "lean", "low", "high", "path", "step_sizes", "blocks", "held_out")
    class Statistic(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        COUNTS: _ClassVar[NoisySumRequest.Statistic]
        LENGTHS: _ClassVar[NoisySumRequest.Statistic]
        ROWS: _ClassVar[NoisySumRequest.Statistic]
        GRADIENT: _ClassVar[NoisySumRequest.Statistic]
        DECISIONS: _ClassVar[NoisySumRequest.Statistic]
        RANKS: _ClassVar[NoisySumRequest.Statistic]
        CALLS: _ClassVar[NoisySumRequest.Statistic]
        ERRORS: _ClassVar[NoisySumRequest.Statistic]
        SIDES: _ClassVar[NoisySumRequest.Statistic]
    COUNTS: NoisySumRequest.Statistic
    LENGTHS: NoisySumRequest.Statistic
    ROWS: NoisySumRequest.Statistic
    GRADIENT: NoisySumRequest.Statistic
    DECISIONS: NoisySumRequest.Statistic
    RANKS: NoisySumRequest.Statistic
    CALLS: NoisySumRequest.Statistic
    ERRORS: NoisySumRequest.Statistic
    SIDES: NoisySumRequest.Statistic
    class TokensEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    STEP_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    STATISTIC_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    MODES_FIELD_NUMBER: _ClassVar[int]
    CENTRE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    IN_OCTAVES_FIELD_NUMBER: _ClassVar[int]
    RADIUS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    LEAN_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    STEP_SIZES_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    step: int
    share: int
    statistic: NoisySumRequest.Statistic
    tokens: _containers.ScalarMap[str, bytes]
    epsilon: float
    delta: float
    modes: _array_pb2.Array
    centre: _array_pb2.Array
    scale: _array_pb2.Array
    in_octaves: bool
    radius: float
    weights: _array_pb2.Array
    intercept: float
    targets: _containers.RepeatedScalarFieldContainer[float]
    lean: float
    low: float
    high: float
    path: _array_pb2.Array
    step_sizes: _containers.RepeatedScalarFieldContainer[float]
    blocks: int
    held_out: bool
    def __init__(self, step: _Optional[int] = ..., share: _Optional[int] = ..., statistic: _Optional[_Union[NoisySumRequest.Statistic, str]] = ..., tokens: _Optional[_Mapping[str, bytes]] = ..., epsilon: _Optional[float] = ..., delta: _Optional[float] = ..., modes: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., centre: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., scale: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., in_octaves: bool = ..., radius: _Optional[float] = ..., weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., intercept: _Optional[float] = ..., targets: _Optional[_Iterable[float]] = ..., lean: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., path: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., step_sizes: _Optional[_Iterable[float]] = ..., blocks: _Optional[int] = ..., held_out: bool = ...) -> None: ...

class PrivateSaveRequest(_message.Message):
    __slots__ = ("model_id", "weights", "intercept", "target_mean", "target_scale", "deviations")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    TARGET_MEAN_FIELD_NUMBER: _ClassVar[int]
    TARGET_SCALE_FIELD_NUMBER: _ClassVar[int]
    DEVIATIONS_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    weights: _array_pb2.Array
    intercept: float
    target_mean: float
    target_scale: float
    deviations: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, model_id: _Optional[str] = ..., weights: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., intercept: _Optional[float] = ..., target_mean: _Optional[float] = ..., target_scale: _Optional[float] = ..., deviations: _Optional[_Iterable[float]] = ...) -> None: ...
