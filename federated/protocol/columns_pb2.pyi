from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ColumnsRequest(_message.Message):
    __slots__ = ("categories", "coding", "squares", "scales")
    class Categories(_message.Message):
        __slots__ = ("prefixes", "known")
        class Prefix(_message.Message):
            __slots__ = ("covariate", "digits")
            COVARIATE_FIELD_NUMBER: _ClassVar[int]
            DIGITS_FIELD_NUMBER: _ClassVar[int]
            covariate: str
            digits: int
            def __init__(self, covariate: _Optional[str] = ..., digits: _Optional[int] = ...) -> None: ...
        PREFIXES_FIELD_NUMBER: _ClassVar[int]
        KNOWN_FIELD_NUMBER: _ClassVar[int]
        prefixes: _containers.RepeatedCompositeFieldContainer[ColumnsRequest.Categories.Prefix]
        known: int
        def __init__(self, prefixes: _Optional[_Iterable[_Union[ColumnsRequest.Categories.Prefix, _Mapping]]] = ..., known: _Optional[int] = ...) -> None: ...
    class Squares(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Scales(_message.Message):
        __slots__ = ("deviations", "use", "freedom")
        class Use(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
            __slots__ = ()
            AS_GIVEN: _ClassVar[ColumnsRequest.Scales.Use]
            DIVIDE: _ClassVar[ColumnsRequest.Scales.Use]
            CENTRE_AND_DIVIDE: _ClassVar[ColumnsRequest.Scales.Use]
        AS_GIVEN: ColumnsRequest.Scales.Use
        DIVIDE: ColumnsRequest.Scales.Use
        CENTRE_AND_DIVIDE: ColumnsRequest.Scales.Use
        DEVIATIONS_FIELD_NUMBER: _ClassVar[int]
        USE_FIELD_NUMBER: _ClassVar[int]
        FREEDOM_FIELD_NUMBER: _ClassVar[int]
        deviations: _array_pb2.Array
        use: ColumnsRequest.Scales.Use
        freedom: int
        def __init__(self, deviations: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., use: _Optional[_Union[ColumnsRequest.Scales.Use, str]] = ..., freedom: _Optional[int] = ...) -> None: ...
    CATEGORIES_FIELD_NUMBER: _ClassVar[int]
    CODING_FIELD_NUMBER: _ClassVar[int]
    SQUARES_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    categories: ColumnsRequest.Categories
    coding: str
    squares: ColumnsRequest.Squares
    scales: ColumnsRequest.Scales
    def __init__(self, categories: _Optional[_Union[ColumnsRequest.Categories, _Mapping]] = ..., coding: _Optional[str] = ..., squares: _Optional[_Union[ColumnsRequest.Squares, _Mapping]] = ..., scales: _Optional[_Union[ColumnsRequest.Scales, _Mapping]] = ...) -> None: ...
