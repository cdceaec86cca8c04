from federated.protocol import array_pb2 as _array_pb2
from federated.protocol import solver_pb2 as _solver_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Request(_message.Message):
    __slots__ = ("solver",)
    SOLVER_FIELD_NUMBER: _ClassVar[int]
    solver: _solver_pb2.SolverRequest
    def __init__(self, solver: _Optional[_Union[_solver_pb2.SolverRequest, _Mapping]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("summands", "failure")
    SUMMANDS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    summands: Arrays
    failure: Failure
    def __init__(self, summands: _Optional[_Union[Arrays, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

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
    def __init__(self, cause: _Optional[str] = ..., is_input_error: _Optional[bool] = ...) -> None: ...
