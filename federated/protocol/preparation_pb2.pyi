from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PreparationRequest(_message.Message):
    __slots__ = ("begin", "matrices", "logarithms", "covariates", "products", "means", "squares", "learnt")
    class Begin(_message.Message):
        __slots__ = ("split", "sites", "tangent", "covariates", "covariates_only", "shrinkage")
        SPLIT_FIELD_NUMBER: _ClassVar[int]
        SITES_FIELD_NUMBER: _ClassVar[int]
        TANGENT_FIELD_NUMBER: _ClassVar[int]
        COVARIATES_FIELD_NUMBER: _ClassVar[int]
        COVARIATES_ONLY_FIELD_NUMBER: _ClassVar[int]
        SHRINKAGE_FIELD_NUMBER: _ClassVar[int]
        split: int
        sites: int
        tangent: bool
        covariates: bool
        covariates_only: bool
        shrinkage: float
        def __init__(self, split: _Optional[int] = ..., sites: _Optional[int] = ..., tangent: bool = ..., covariates: bool = ..., covariates_only: bool = ..., shrinkage: _Optional[float] = ...) -> None: ...
    class Matrices(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Logarithms(_message.Message):
        __slots__ = ("whitening", "curvature")
        WHITENING_FIELD_NUMBER: _ClassVar[int]
        CURVATURE_FIELD_NUMBER: _ClassVar[int]
        whitening: _array_pb2.Array
        curvature: bool
        def __init__(self, whitening: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., curvature: bool = ...) -> None: ...
    class Covariates(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Products(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Means(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Squares(_message.Message):
        __slots__ = ("centre", "unit")
        CENTRE_FIELD_NUMBER: _ClassVar[int]
        UNIT_FIELD_NUMBER: _ClassVar[int]
        centre: _array_pb2.Array
        unit: _array_pb2.Array
        def __init__(self, centre: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., unit: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    class Learnt(_message.Message):
        __slots__ = ("step", "arrays")
        class ArraysEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: _array_pb2.Array
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
        STEP_FIELD_NUMBER: _ClassVar[int]
        ARRAYS_FIELD_NUMBER: _ClassVar[int]
        step: str
        arrays: _containers.MessageMap[str, _array_pb2.Array]
        def __init__(self, step: _Optional[str] = ..., arrays: _Optional[_Mapping[str, _array_pb2.Array]] = ...) -> None: ...
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    MATRICES_FIELD_NUMBER: _ClassVar[int]
    LOGARITHMS_FIELD_NUMBER: _ClassVar[int]
    COVARIATES_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    MEANS_FIELD_NUMBER: _ClassVar[int]
    SQUARES_FIELD_NUMBER: _ClassVar[int]
    LEARNT_FIELD_NUMBER: _ClassVar[int]
    begin: PreparationRequest.Begin
    matrices: PreparationRequest.Matrices
    logarithms: PreparationRequest.Logarithms
    covariates: PreparationRequest.Covariates
    products: PreparationRequest.Products
    means: PreparationRequest.Means
    squares: PreparationRequest.Squares
    learnt: PreparationRequest.Learnt
    def __init__(self, begin: _Optional[_Union[PreparationRequest.Begin, _Mapping]] = ..., matrices: _Optional[_Union[PreparationRequest.Matrices, _Mapping]] = ..., logarithms: _Optional[_Union[PreparationRequest.Logarithms, _Mapping]] = ..., covariates: _Optional[_Union[PreparationRequest.Covariates, _Mapping]] = ..., products: _Optional[_Union[PreparationRequest.Products, _Mapping]] = ..., means: _Optional[_Union[PreparationRequest.Means, _Mapping]] = ..., squares: _Optional[_Union[PreparationRequest.Squares, _Mapping]] = ..., learnt: _Optional[_Union[PreparationRequest.Learnt, _Mapping]] = ...) -> None: ...
