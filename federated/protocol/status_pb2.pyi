from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CheckIn(_message.Message):
    __slots__ = ("approved", "held")
    APPROVED_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    approved: _containers.RepeatedScalarFieldContainer[bytes]
    held: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, approved: _Optional[_Iterable[bytes]] = ..., held: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("sites", "studies")
    SITES_FIELD_NUMBER: _ClassVar[int]
    STUDIES_FIELD_NUMBER: _ClassVar[int]
    sites: _containers.RepeatedCompositeFieldContainer[SiteStatus]
    studies: _containers.RepeatedCompositeFieldContainer[StudyStatus]
    def __init__(self, sites: _Optional[_Iterable[_Union[SiteStatus, _Mapping]]] = ..., studies: _Optional[_Iterable[_Union[StudyStatus, _Mapping]]] = ...) -> None: ...

class SiteStatus(_message.Message):
    __slots__ = ("name", "has_joined", "is_connected")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HAS_JOINED_FIELD_NUMBER: _ClassVar[int]
    IS_CONNECTED_FIELD_NUMBER: _ClassVar[int]
    name: str
    has_joined: bool
    is_connected: bool
    def __init__(self, name: _Optional[str] = ..., has_joined: bool = ..., is_connected: bool = ...) -> None: ...

class StudyStatus(_message.Message):
    __slots__ = ("name", "hash", "sites", "approved", "state", "stage", "percent", "waiting", "results", "time", "waited", "ending")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PROPOSED: _ClassVar[StudyStatus.State]
        RUNNING: _ClassVar[StudyStatus.State]
        STOPPED: _ClassVar[StudyStatus.State]
        FINISHED: _ClassVar[StudyStatus.State]
    PROPOSED: StudyStatus.State
    RUNNING: StudyStatus.State
    STOPPED: StudyStatus.State
    FINISHED: StudyStatus.State
    class Results(_message.Message):
        __slots__ = ("is_comparison", "digest", "held_by")
        IS_COMPARISON_FIELD_NUMBER: _ClassVar[int]
        DIGEST_FIELD_NUMBER: _ClassVar[int]
        HELD_BY_FIELD_NUMBER: _ClassVar[int]
        is_comparison: bool
        digest: bytes
        held_by: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, is_comparison: bool = ..., digest: _Optional[bytes] = ..., held_by: _Optional[_Iterable[str]] = ...) -> None: ...
    class WaitingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    APPROVED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    PERCENT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    name: str
    hash: bytes
    sites: _containers.RepeatedScalarFieldContainer[str]
    approved: _containers.RepeatedScalarFieldContainer[str]
    state: StudyStatus.State
    stage: str
    percent: int
    waiting: _containers.ScalarMap[str, str]
    results: _containers.RepeatedCompositeFieldContainer[StudyStatus.Results]
    time: float
    waited: float
    ending: str
    def __init__(self, name: _Optional[str] = ..., hash: _Optional[bytes] = ..., sites: _Optional[_Iterable[str]] = ..., approved: _Optional[_Iterable[str]] = ..., state: _Optional[_Union[StudyStatus.State, str]] = ..., stage: _Optional[str] = ..., percent: _Optional[int] = ..., waiting: _Optional[_Mapping[str, str]] = ..., results: _Optional[_Iterable[_Union[StudyStatus.Results, _Mapping]]] = ..., time: _Optional[float] = ..., waited: _Optional[float] = ..., ending: _Optional[str] = ...) -> None: ...
