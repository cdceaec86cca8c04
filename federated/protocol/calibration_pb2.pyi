from federated.protocol import array_pb2 as _array_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MomentsRequest(_message.Message):
    __slots__ = ("point",)
    POINT_FIELD_NUMBER: _ClassVar[int]
    point: int
    def __init__(self, point: _Optional[int] = ...) -> None: ...

class CalibrationRequest(_message.Message):
    __slots__ = ("point", "totals", "threshold", "probabilities")
    POINT_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    point: int
    totals: _array_pb2.Array
    threshold: bool
    probabilities: bool
    def __init__(self, point: _Optional[int] = ..., totals: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., threshold: bool = ..., probabilities: bool = ...) -> None: ...
