from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RulesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Rules(_message.Message):
    __slots__ = ("exclusions", "methods", "min_count", "is_simulated")
    class Exclusion(_message.Message):
        __slots__ = ("reason", "rule", "is_chosen")
        REASON_FIELD_NUMBER: _ClassVar[int]
        RULE_FIELD_NUMBER: _ClassVar[int]
        IS_CHOSEN_FIELD_NUMBER: _ClassVar[int]
        reason: str
        rule: str
        is_chosen: bool
        def __init__(self, reason: _Optional[str] = ..., rule: _Optional[str] = ..., is_chosen: bool = ...) -> None: ...
    EXCLUSIONS_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    IS_SIMULATED_FIELD_NUMBER: _ClassVar[int]
    exclusions: _containers.RepeatedCompositeFieldContainer[Rules.Exclusion]
    methods: _containers.RepeatedScalarFieldContainer[str]
    min_count: int
    is_simulated: bool
    def __init__(self, exclusions: _Optional[_Iterable[_Union[Rules.Exclusion, _Mapping]]] = ..., methods: _Optional[_Iterable[str]] = ..., min_count: _Optional[int] = ..., is_simulated: bool = ...) -> None: ...

class HeadcountRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BreakdownRequest(_message.Message):
    __slots__ = ("reasons", "line_of_reason", "by_class", "low", "filled", "counted", "summed")
    REASONS_FIELD_NUMBER: _ClassVar[int]
    LINE_OF_REASON_FIELD_NUMBER: _ClassVar[int]
    BY_CLASS_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    FILLED_FIELD_NUMBER: _ClassVar[int]
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    SUMMED_FIELD_NUMBER: _ClassVar[int]
    reasons: _containers.RepeatedScalarFieldContainer[str]
    line_of_reason: _containers.RepeatedScalarFieldContainer[int]
    by_class: _containers.RepeatedScalarFieldContainer[bool]
    low: _containers.RepeatedScalarFieldContainer[int]
    filled: _containers.RepeatedScalarFieldContainer[bool]
    counted: _containers.RepeatedScalarFieldContainer[bool]
    summed: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, reasons: _Optional[_Iterable[str]] = ..., line_of_reason: _Optional[_Iterable[int]] = ..., by_class: _Optional[_Iterable[bool]] = ..., low: _Optional[_Iterable[int]] = ..., filled: _Optional[_Iterable[bool]] = ..., counted: _Optional[_Iterable[bool]] = ..., summed: _Optional[_Iterable[bool]] = ...) -> None: ...

class SmallCountsRequest(_message.Message):
    __slots__ = ("counts", "least", "of")
    class Counts(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ROWS: _ClassVar[SmallCountsRequest.Counts]
        ROWS_BY_CLASS: _ClassVar[SmallCountsRequest.Counts]
        ROWS_WITH_A_CLASS: _ClassVar[SmallCountsRequest.Counts]
        VALUES: _ClassVar[SmallCountsRequest.Counts]
        ABSENT: _ClassVar[SmallCountsRequest.Counts]
        OTHERS_BY_CLASS: _ClassVar[SmallCountsRequest.Counts]
        OTHERS: _ClassVar[SmallCountsRequest.Counts]
    ROWS: SmallCountsRequest.Counts
    ROWS_BY_CLASS: SmallCountsRequest.Counts
    ROWS_WITH_A_CLASS: SmallCountsRequest.Counts
    VALUES: SmallCountsRequest.Counts
    ABSENT: SmallCountsRequest.Counts
    OTHERS_BY_CLASS: SmallCountsRequest.Counts
    OTHERS: SmallCountsRequest.Counts
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    LEAST_FIELD_NUMBER: _ClassVar[int]
    OF_FIELD_NUMBER: _ClassVar[int]
    counts: SmallCountsRequest.Counts
    least: int
    of: BreakdownRequest
    def __init__(self, counts: _Optional[_Union[SmallCountsRequest.Counts, str]] = ..., least: _Optional[int] = ..., of: _Optional[_Union[BreakdownRequest, _Mapping]] = ...) -> None: ...

class SiteTableRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
