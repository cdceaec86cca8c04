from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScreeningRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class OpenRequest(_message.Message):
    __slots__ = ("screening",)
    SCREENING_FIELD_NUMBER: _ClassVar[int]
    screening: _array_pb2.Array
    def __init__(self, screening: _Optional[_Union[_array_pb2.Array, _Mapping]] = ...) -> None: ...

class SideCountsRequest(_message.Message):
    __slots__ = ("least", "wanted")
    LEAST_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    least: int
    wanted: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, least: _Optional[int] = ..., wanted: _Optional[_Iterable[bool]] = ...) -> None: ...

class TargetsRequest(_message.Message):
    __slots__ = ("deviation", "centre", "model")
    DEVIATION_FIELD_NUMBER: _ClassVar[int]
    CENTRE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    deviation: float
    centre: float
    model: int
    def __init__(self, deviation: _Optional[float] = ..., centre: _Optional[float] = ..., model: _Optional[int] = ...) -> None: ...

class SchemaRequest(_message.Message):
    __slots__ = ("feature_names",)
    FEATURE_NAMES_FIELD_NUMBER: _ClassVar[int]
    feature_names: bool
    def __init__(self, feature_names: bool = ...) -> None: ...

class Schema(_message.Message):
    __slots__ = ("n_features", "names_digest", "n_covariates", "covariates", "covariates_in_words", "gives_names", "feature_names", "outcome", "classes", "measure")
    N_FEATURES_FIELD_NUMBER: _ClassVar[int]
    NAMES_DIGEST_FIELD_NUMBER: _ClassVar[int]
    N_COVARIATES_FIELD_NUMBER: _ClassVar[int]
    COVARIATES_FIELD_NUMBER: _ClassVar[int]
    COVARIATES_IN_WORDS_FIELD_NUMBER: _ClassVar[int]
    GIVES_NAMES_FIELD_NUMBER: _ClassVar[int]
    FEATURE_NAMES_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    n_features: int
    names_digest: str
    n_covariates: int
    covariates: _containers.RepeatedScalarFieldContainer[str]
    covariates_in_words: _containers.RepeatedScalarFieldContainer[str]
    gives_names: bool
    feature_names: _containers.RepeatedScalarFieldContainer[str]
    outcome: str
    classes: _containers.RepeatedScalarFieldContainer[str]
    measure: str
    def __init__(self, n_features: _Optional[int] = ..., names_digest: _Optional[str] = ..., n_covariates: _Optional[int] = ..., covariates: _Optional[_Iterable[str]] = ..., covariates_in_words: _Optional[_Iterable[str]] = ..., gives_names: bool = ..., feature_names: _Optional[_Iterable[str]] = ..., outcome: _Optional[str] = ..., classes: _Optional[_Iterable[str]] = ..., measure: _Optional[str] = ...) -> None: ...

class CensusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Census(_message.Message):
    __slots__ = ("counts", "outcome", "excluded")
    class ExcludedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    counts: _array_pb2.Array
    outcome: _array_pb2.Array
    excluded: _containers.ScalarMap[str, int]
    def __init__(self, counts: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., outcome: _Optional[_Union[_array_pb2.Array, _Mapping]] = ..., excluded: _Optional[_Mapping[str, int]] = ...) -> None: ...
