from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class SaveRequest(_message.Message):
    __slots__ = ("model_id", "description")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    description: str
    def __init__(self, model_id: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

class WeightsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
