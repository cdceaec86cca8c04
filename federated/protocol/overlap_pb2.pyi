from federated.protocol import masking_pb2 as _masking_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class OverlapRequest(_message.Message):
    __slots__ = ("begin", "offer", "offers", "answers")
    class Begin(_message.Message):
        __slots__ = ("sites",)
        SITES_FIELD_NUMBER: _ClassVar[int]
        sites: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, sites: _Optional[_Iterable[str]] = ...) -> None: ...
    class Offer(_message.Message):
        __slots__ = ("partners", "size", "fineness")
        PARTNERS_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        FINENESS_FIELD_NUMBER: _ClassVar[int]
        partners: _containers.RepeatedScalarFieldContainer[str]
        size: int
        fineness: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, partners: _Optional[_Iterable[str]] = ..., size: _Optional[int] = ..., fineness: _Optional[_Iterable[int]] = ...) -> None: ...
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    begin: OverlapRequest.Begin
    offer: OverlapRequest.Offer
    offers: _masking_pb2.FromEach
    answers: _masking_pb2.FromEach
    def __init__(self, begin: _Optional[_Union[OverlapRequest.Begin, _Mapping]] = ..., offer: _Optional[_Union[OverlapRequest.Offer, _Mapping]] = ..., offers: _Optional[_Union[_masking_pb2.FromEach, _Mapping]] = ..., answers: _Optional[_Union[_masking_pb2.FromEach, _Mapping]] = ...) -> None: ...

class OverlapTestRequest(_message.Message):
    __slots__ = ("needs", "verdict")
    class Needs(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    needs: OverlapTestRequest.Needs
    verdict: int
    def __init__(self, needs: _Optional[_Union[OverlapTestRequest.Needs, _Mapping]] = ..., verdict: _Optional[int] = ...) -> None: ...
