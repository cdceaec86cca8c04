from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatisticsRequest(_message.Message):
    __slots__ = ("begin", "squares", "products", "patterns", "scores", "random_effects", "null_moments")
    class Begin(_message.Message):
        __slots__ = ("networks",)
        NETWORKS_FIELD_NUMBER: _ClassVar[int]
        networks: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, networks: _Optional[_Iterable[int]] = ...) -> None: ...
    class Squares(_message.Message):
        __slots__ = ("exponents",)
        EXPONENTS_FIELD_NUMBER: _ClassVar[int]
        exponents: _array_pb2.Array
        def __init__(self, exponents: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    class Products(_message.Message):
        __slots__ = ("exponents", "units", "inverse", "dependent")
        EXPONENTS_FIELD_NUMBER: _ClassVar[int]
        UNITS_FIELD_NUMBER: _ClassVar[int]
        INVERSE_FIELD_NUMBER: _ClassVar[int]
        DEPENDENT_FIELD_NUMBER: _ClassVar[int]
        exponents: _array_pb2.Array
        units: _array_pb2.Array
        inverse: _array_pb2.Array
        dependent: bool
        def __init__(self, exponents: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., units: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., inverse: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., dependent: bool = ...) -> None: ...
    class Scores(_message.Message):
        __slots__ = ("coefficients", "contrast")
        COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
        CONTRAST_FIELD_NUMBER: _ClassVar[int]
        coefficients: _array_pb2.Array
        contrast: _array_pb2.Array
        def __init__(self, coefficients: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., contrast: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    class RandomEffects(_message.Message):
        __slots__ = ("tau2", "centre", "variance")
        TAU2_FIELD_NUMBER: _ClassVar[int]
        CENTRE_FIELD_NUMBER: _ClassVar[int]
        VARIANCE_FIELD_NUMBER: _ClassVar[int]
        tau2: _array_pb2.Array
        centre: _array_pb2.Array
        variance: _array_pb2.Array
        def __init__(self, tau2: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., centre: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., variance: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    class NullMoments(_message.Message):
        __slots__ = ("coefficients", "contrast", "dependent", "permuted")
        COEFFICIENTS_FIELD_NUMBER: _ClassVar[int]
        CONTRAST_FIELD_NUMBER: _ClassVar[int]
        DEPENDENT_FIELD_NUMBER: _ClassVar[int]
        PERMUTED_FIELD_NUMBER: _ClassVar[int]
        coefficients: _array_pb2.Array
        contrast: _array_pb2.Array
        dependent: bool
        permuted: bool
        def __init__(self, coefficients: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., contrast: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., dependent: bool = ..., permuted: bool = ...) -> None: ...
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    SQUARES_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    PATTERNS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    RANDOM_EFFECTS_FIELD_NUMBER: _ClassVar[int]
    NULL_MOMENTS_FIELD_NUMBER: _ClassVar[int]
    begin: StatisticsRequest.Begin
    squares: StatisticsRequest.Squares
    products: StatisticsRequest.Products
    patterns: _array_pb2.Array
    scores: StatisticsRequest.Scores
    random_effects: StatisticsRequest.RandomEffects
    null_moments: StatisticsRequest.NullMoments
    def __init__(self, begin: _Optional[_Union[StatisticsRequest.Begin, _Mapping]] = ..., squares: _Optional[_Union[StatisticsRequest.Squares, _Mapping]] = ..., products: _Optional[_Union[StatisticsRequest.Products, _Mapping]] = ..., patterns: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., scores: _Optional[_Union[StatisticsRequest.Scores, _Mapping]] = ..., random_effects: _Optional[_Union[StatisticsRequest.RandomEffects, _Mapping]] = ..., null_moments: _Optional[_Union[StatisticsRequest.NullMoments, _Mapping]] = ...) -> None: ...

class PermutationRequest(_message.Message):
    __slots__ = ("scales", "batch")
    class Batch(_message.Message):
        __slots__ = ("first", "count", "sites")
        FIRST_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        SITES_FIELD_NUMBER: _ClassVar[int]
        first: int
        count: int
        sites: int
        def __init__(self, first: _Optional[int] = ..., count: _Optional[int] = ..., sites: _Optional[int] = ...) -> None: ...
    SCALES_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    scales: _array_pb2.Array
    batch: PermutationRequest.Batch
    def __init__(self, scales: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., batch: _Optional[_Union[PermutationRequest.Batch, _Mapping]] = ...) -> None: ...

class EstimatesRequest(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, columns: _Optional[_Iterable[int]] = ...) -> None: ...
