from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Greeting(_message.Message):
    __slots__ = ("session", "study", "atlas", "version", "is_idle")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    STUDY_FIELD_NUMBER: _ClassVar[int]
    ATLAS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    IS_IDLE_FIELD_NUMBER: _ClassVar[int]
    session: bytes
    study: bytes
    atlas: bytes
    version: str
    is_idle: bool
    def __init__(self, session: _Optional[bytes] = ..., study: _Optional[bytes] = ..., atlas: _Optional[bytes] = ..., version: _Optional[str] = ..., is_idle: bool = ...) -> None: ...

class Join(_message.Message):
    __slots__ = ("memory", "refusal")
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    memory: bytes
    refusal: str
    def __init__(self, memory: _Optional[bytes] = ..., refusal: _Optional[str] = ...) -> None: ...
