from federated.protocol import array_pb2 as _array_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MaskingRequest(_message.Message):
    __slots__ = ("new_key", "keys", "signatures", "exponents")
    NEW_KEY_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    EXPONENTS_FIELD_NUMBER: _ClassVar[int]
    new_key: NewKey
    keys: FromEach
    signatures: FromEach
    exponents: Exponents
    def __init__(self, new_key: _Optional[_Union[NewKey, _Mapping]] = ..., keys: _Optional[_Union[FromEach, _Mapping]] = ..., signatures: _Optional[_Union[FromEach, _Mapping]] = ..., exponents: _Optional[_Union[Exponents, _Mapping]] = ...) -> None: ...

class NewKey(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FromEach(_message.Message):
    __slots__ = ("sites",)
    class SitesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    SITES_FIELD_NUMBER: _ClassVar[int]
    sites: _containers.ScalarMap[str, bytes]
    def __init__(self, sites: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Exponents(_message.Message):
    __slots__ = ("of_array",)
    OF_ARRAY_FIELD_NUMBER: _ClassVar[int]
    of_array: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, of_array: _Optional[_Iterable[int]] = ...) -> None: ...

class MaskingReply(_message.Message):
    __slots__ = ("key", "signature", "agreed", "exact", "words", "residues", "secret")
    KEY_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    AGREED_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    RESIDUES_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    signature: bytes
    agreed: bool
    exact: Exact
    words: bytes
    residues: bytes
    secret: FromEach
    def __init__(self, key: _Optional[bytes] = ..., signature: _Optional[bytes] = ..., agreed: bool = ..., exact: _Optional[_Union[Exact, _Mapping]] = ..., words: _Optional[bytes] = ..., residues: _Optional[bytes] = ..., secret: _Optional[_Union[FromEach, _Mapping]] = ...) -> None: ...

class Exact(_message.Message):
    __slots__ = ("forms", "number", "words")
    FORMS_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    forms: Forms
    number: bytes
    words: bytes
    def __init__(self, forms: _Optional[_Union[Forms, _Mapping]] = ..., number: _Optional[bytes] = ..., words: _Optional[bytes] = ...) -> None: ...

class Forms(_message.Message):
    __slots__ = ("arrays",)
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    arrays: _containers.RepeatedCompositeFieldContainer[_array_pb2.Array]
    def __init__(self, arrays: _Optional[_Iterable[_Union[_array_pb2.Array, _Mapping]]] = ...) -> None: ...
