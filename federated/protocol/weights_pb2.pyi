from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SaveRequest(_message.Message):
    __slots__ = ("model_id", "description", "mean", "slope", "mean_link")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    SLOPE_FIELD_NUMBER: _ClassVar[int]
    MEAN_LINK_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    description: str
    mean: _array_pb2.Array
    slope: float
    mean_link: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, model_id: _Optional[str] = ..., description: _Optional[str] = ..., mean: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., slope: _Optional[float] = ..., mean_link: _Optional[_Iterable[float]] = ...) -> None: ...

class WeightsRequest(_message.Message):
    __slots__ = ("only_from",)
    ONLY_FROM_FIELD_NUMBER: _ClassVar[int]
    only_from: str
    def __init__(self, only_from: _Optional[str] = ...) -> None: ...
