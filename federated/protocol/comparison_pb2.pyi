from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class ComparisonRequest(_message.Message):
    __slots__ = ("begin", "keep", "holds")
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    begin: str
    keep: str
    holds: str
    def __init__(self, begin: _Optional[str] = ..., keep: _Optional[str] = ..., holds: _Optional[str] = ...) -> None: ...
