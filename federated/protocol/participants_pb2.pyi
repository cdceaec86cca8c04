from google.protobuf.internal import containers as _containers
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
    __slots__ = ("reasons",)
    REASONS_FIELD_NUMBER: _ClassVar[int]
    reasons: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, reasons: _Optional[_Iterable[str]] = ...) -> None: ...

class BreakdownRequest(_message.Message):
    __slots__ = ("reasons", "by_class", "summed")
    REASONS_FIELD_NUMBER: _ClassVar[int]
    BY_CLASS_FIELD_NUMBER: _ClassVar[int]
    SUMMED_FIELD_NUMBER: _ClassVar[int]
    reasons: _containers.RepeatedScalarFieldContainer[str]
    by_class: _containers.RepeatedScalarFieldContainer[bool]
    summed: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, reasons: _Optional[_Iterable[str]] = ..., by_class: _Optional[_Iterable[bool]] = ..., summed: _Optional[_Iterable[bool]] = ...) -> None: ...

class SiteTableRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
