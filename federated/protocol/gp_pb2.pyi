from federated.protocol import scoring_pb2 as _scoring_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GpRequest(_message.Message):
    __slots__ = ("begin", "evaluate", "keep", "density", "save")
    class Begin(_message.Message):
        __slots__ = ("split", "inference", "modalities")
        SPLIT_FIELD_NUMBER: _ClassVar[int]
        INFERENCE_FIELD_NUMBER: _ClassVar[int]
        MODALITIES_FIELD_NUMBER: _ClassVar[int]
        split: int
        inference: str
        modalities: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, split: _Optional[int] = ..., inference: _Optional[str] = ..., modalities: _Optional[_Iterable[int]] = ...) -> None: ...
    class Hyperparameters(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...
    class Save(_message.Message):
        __slots__ = ("model_id",)
        MODEL_ID_FIELD_NUMBER: _ClassVar[int]
        model_id: str
        def __init__(self, model_id: _Optional[str] = ...) -> None: ...
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    EVALUATE_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    DENSITY_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    begin: GpRequest.Begin
    evaluate: GpRequest.Hyperparameters
    keep: GpRequest.Hyperparameters
    density: _scoring_pb2.Predictions
    save: GpRequest.Save
    def __init__(self, begin: _Optional[_Union[GpRequest.Begin, _Mapping]] = ..., evaluate: _Optional[_Union[GpRequest.Hyperparameters, _Mapping]] = ..., keep: _Optional[_Union[GpRequest.Hyperparameters, _Mapping]] = ..., density: _Optional[_Union[_scoring_pb2.Predictions, _Mapping]] = ..., save: _Optional[_Union[GpRequest.Save, _Mapping]] = ...) -> None: ...
