from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BlocksRequest(_message.Message):
    __slots__ = ("fold_scores", "products", "scores", "centres", "combine", "spreads", "gather")
    class FoldScores(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Choices(_message.Message):
        __slots__ = ("points", "levels", "across_sites", "slopes")
        POINTS_FIELD_NUMBER: _ClassVar[int]
        LEVELS_FIELD_NUMBER: _ClassVar[int]
        ACROSS_SITES_FIELD_NUMBER: _ClassVar[int]
        SLOPES_FIELD_NUMBER: _ClassVar[int]
        points: _array_pb2.Array
        levels: _containers.RepeatedScalarFieldContainer[int]
        across_sites: bool
        slopes: _array_pb2.Array
        def __init__(self, points: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., levels: _Optional[_Iterable[int]] = ..., across_sites: bool = ..., slopes: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    class Combination(_message.Message):
        __slots__ = ("points", "slopes", "shares", "centres")
        POINTS_FIELD_NUMBER: _ClassVar[int]
        SLOPES_FIELD_NUMBER: _ClassVar[int]
        SHARES_FIELD_NUMBER: _ClassVar[int]
        CENTRES_FIELD_NUMBER: _ClassVar[int]
        points: _array_pb2.Array
        slopes: _array_pb2.Array
        shares: _array_pb2.Array
        centres: _array_pb2.Array
        def __init__(self, points: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., slopes: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., shares: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., centres: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...
    class Gather(_message.Message):
        __slots__ = ("split", "deviations")
        SPLIT_FIELD_NUMBER: _ClassVar[int]
        DEVIATIONS_FIELD_NUMBER: _ClassVar[int]
        split: int
        deviations: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, split: _Optional[int] = ..., deviations: _Optional[_Iterable[float]] = ...) -> None: ...
    FOLD_SCORES_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    CENTRES_FIELD_NUMBER: _ClassVar[int]
    COMBINE_FIELD_NUMBER: _ClassVar[int]
    SPREADS_FIELD_NUMBER: _ClassVar[int]
    GATHER_FIELD_NUMBER: _ClassVar[int]
    fold_scores: BlocksRequest.FoldScores
    products: BlocksRequest.Choices
    scores: BlocksRequest.Choices
    centres: BlocksRequest.Combination
    combine: BlocksRequest.Combination
    spreads: int
    gather: BlocksRequest.Gather
    def __init__(self, fold_scores: _Optional[_Union[BlocksRequest.FoldScores, _Mapping]] = ..., products: _Optional[_Union[BlocksRequest.Choices, _Mapping]] = ..., scores: _Optional[_Union[BlocksRequest.Choices, _Mapping]] = ..., centres: _Optional[_Union[BlocksRequest.Combination, _Mapping]] = ..., combine: _Optional[_Union[BlocksRequest.Combination, _Mapping]] = ..., spreads: _Optional[int] = ..., gather: _Optional[_Union[BlocksRequest.Gather, _Mapping]] = ...) -> None: ...
