from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Array(_message.Message):
    __slots__ = ("type", "shape", "data")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[Array.Type]
        FLOAT16: _ClassVar[Array.Type]
        FLOAT32: _ClassVar[Array.Type]
        FLOAT64: _ClassVar[Array.Type]
        INT32: _ClassVar[Array.Type]
        INT64: _ClassVar[Array.Type]
        UINT8: _ClassVar[Array.Type]
        INT16: _ClassVar[Array.Type]
    TYPE_UNSPECIFIED: Array.Type
    FLOAT16: Array.Type
    FLOAT32: Array.Type
    FLOAT64: Array.Type
    INT32: Array.Type
    INT64: Array.Type
    UINT8: Array.Type
    INT16: Array.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    type: Array.Type
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, type: _Optional[_Union[Array.Type, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...
