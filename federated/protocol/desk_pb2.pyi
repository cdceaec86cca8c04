from federated.protocol import cohort_pb2 as _cohort_pb2
from federated.protocol import status_pb2 as _status_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Question(_message.Message):
    __slots__ = ("version", "join", "offers", "atlas", "check_in", "results", "schemas")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    ATLAS_FIELD_NUMBER: _ClassVar[int]
    CHECK_IN_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SCHEMAS_FIELD_NUMBER: _ClassVar[int]
    version: str
    join: bytes
    offers: OffersQuestion
    atlas: bytes
    check_in: _status_pb2.CheckIn
    results: bytes
    schemas: SchemasQuestion
    def __init__(self, version: _Optional[str] = ..., join: _Optional[bytes] = ..., offers: _Optional[_Union[OffersQuestion, _Mapping]] = ..., atlas: _Optional[bytes] = ..., check_in: _Optional[_Union[_status_pb2.CheckIn, _Mapping]] = ..., results: _Optional[bytes] = ..., schemas: _Optional[_Union[SchemasQuestion, _Mapping]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("refusal", "join", "offers", "atlas", "check_in", "results", "schemas")
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    ATLAS_FIELD_NUMBER: _ClassVar[int]
    CHECK_IN_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SCHEMAS_FIELD_NUMBER: _ClassVar[int]
    refusal: str
    join: bytes
    offers: Offers
    atlas: bytes
    check_in: _status_pb2.Status
    results: bytes
    schemas: Schemas
    def __init__(self, refusal: _Optional[str] = ..., join: _Optional[bytes] = ..., offers: _Optional[_Union[Offers, _Mapping]] = ..., atlas: _Optional[bytes] = ..., check_in: _Optional[_Union[_status_pb2.Status, _Mapping]] = ..., results: _Optional[bytes] = ..., schemas: _Optional[_Union[Schemas, _Mapping]] = ...) -> None: ...

class SchemasQuestion(_message.Message):
    __slots__ = ("study", "own")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    OWN_FIELD_NUMBER: _ClassVar[int]
    study: bytes
    own: _cohort_pb2.Schema
    def __init__(self, study: _Optional[bytes] = ..., own: _Optional[_Union[_cohort_pb2.Schema, _Mapping]] = ...) -> None: ...

class Schemas(_message.Message):
    __slots__ = ("sites",)
    class SitesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _cohort_pb2.Schema
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_cohort_pb2.Schema, _Mapping]] = ...) -> None: ...
    SITES_FIELD_NUMBER: _ClassVar[int]
    sites: _containers.MessageMap[str, _cohort_pb2.Schema]
    def __init__(self, sites: _Optional[_Mapping[str, _cohort_pb2.Schema]] = ...) -> None: ...

class OffersQuestion(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Offers(_message.Message):
    __slots__ = ("roster", "studies")
    ROSTER_FIELD_NUMBER: _ClassVar[int]
    STUDIES_FIELD_NUMBER: _ClassVar[int]
    roster: bytes
    studies: _containers.RepeatedCompositeFieldContainer[Offer]
    def __init__(self, roster: _Optional[bytes] = ..., studies: _Optional[_Iterable[_Union[Offer, _Mapping]]] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("name", "sites", "hash", "text", "atlases")
    class AtlasesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    ATLASES_FIELD_NUMBER: _ClassVar[int]
    name: str
    sites: _containers.RepeatedScalarFieldContainer[str]
    hash: bytes
    text: bytes
    atlases: _containers.ScalarMap[str, bytes]
    def __init__(self, name: _Optional[str] = ..., sites: _Optional[_Iterable[str]] = ..., hash: _Optional[bytes] = ..., text: _Optional[bytes] = ..., atlases: _Optional[_Mapping[str, bytes]] = ...) -> None: ...
