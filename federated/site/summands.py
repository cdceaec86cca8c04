"""The arrays that a site adds to a sum, as they leave it."""

from collections.abc import Iterable, Sequence

import numpy as np

from federated.errors import InputError
from federated.protocol import fixed_point
from federated.protocol.arrays import describe, pack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.fixed_point import Form, Words
from federated.protocol.masking_pb2 import MaskingReply, MaskingRequest
from federated.site.agreement import Agreement
from federated.site.identity import Identity
from federated.site.masks import Masks

_OUT_OF_ORDER = "It refuses a step of masking that is out of order. Run the study again."


class Summands:
    def __init__(self, name: str, identity: Identity | None) -> None:
        self._name, self._identity = name, identity
        self._agreement: Agreement | None = None
        self._masks: Masks | None = None
        self._large: list[tuple[np.ndarray, float]] = []  # with their magnitudes, until the exponents come
        self._masked = self._sits_out = False

    def hear(self, request: Request, message: bytes) -> None:
        """Comes before the answer to every request."""
        self._masked, self._sits_out = request.masked, request.sits_out == self._name != ""
        if not request.masking.HasField("exponents"):
            self._large = []
        if self._masks:
            self._masks.hear(message)

    def handle(self, request: MaskingRequest) -> Reply | bytes:
        agreement, self._agreement = self._agreement, None  # a step that is refused ends the attempt
        match request.WhichOneof("kind"):
            case "new_key":
                self._masks, self._agreement = None, Agreement(self._name, self._identity)
                return Reply(masking=MaskingReply(key=self._agreement.key))
            case "keys" if agreement and not agreement.is_signed:
                signature, self._agreement = agreement.sign(request.keys.sites), agreement
                return Reply(masking=MaskingReply(signature=signature))
            case "signatures" if agreement and agreement.is_signed:
                self._masks = agreement.conclude(request.signatures.sites)
                return Reply(masking=MaskingReply(agreed=True))
            case "exponents" if self._masks and self._large:
                return self._words(self._masks, request.exponents.of_array)
        raise InputError(_OUT_OF_ORDER)

    def reply(self, arrays: Iterable[np.ndarray]) -> bytes:
        """A serialised `Reply`."""
        arrays = [np.zeros_like(values) if self._sits_out else values for values in arrays]
        if self._masked and self._masks:
            return self._exact(self._masks, arrays)
        if self._masked or self._identity:
            raise InputError("It sends no sum before masks have been agreed. Run the study again.")
        # Protobuf reads joined messages as one, and writes small ones far faster.
        parts = [Reply(summands={}).SerializeToString()]  # no arrays is still an answer
        for values in arrays:
            part = Reply()
            pack(values, part.summands.arrays.add())
            parts.append(part.SerializeToString())
        return b"".join(parts)

    def _exact(self, masks: Masks, arrays: list[np.ndarray]) -> bytes:
        reply, numbers, large = Reply(), list[float](), []
        forms = [Form(values.dtype, values.shape) for values in arrays]
        for values, form in zip(arrays, forms, strict=True):
            if not form.is_summable:
                raise TypeError(f"Cannot mask {form.dtype}.")
            describe(values, reply.masking.exact.forms.arrays.add())
            if form.is_large:
                numbers.append(fixed_point.largest_magnitude(values))
                large.append((values, numbers[-1]))
            else:
                numbers += values.ravel().tolist()
        number = fixed_point.to_slots(numbers)
        reply.masking.exact.number = masks.hide_number(number, fixed_point.slots_length(forms))
        self._large = large
        return reply.SerializeToString()

    def _words(self, masks: Masks, exponents: Sequence[int]) -> bytes:
        large, self._large = self._large, []  # two roundings of one sum would tell more than the sum
        forms = [Form(values.dtype, values.shape) for values, _ in large]
        magnitudes = [magnitude for _, magnitude in large]
        if len(exponents) != len(large) or not all(map(fixed_point.fits, magnitudes, exponents, forms)):
            raise InputError("It refuses a scale at which its numbers would overflow. Run the study again.")
        words = Words(forms)
        buffer = np.empty(words.length, np.uint8).data
        runs = words.runs(buffer)
        runs[0][0] = 0
        for (values, _), exponent, part in zip(large, exponents, words.arrays(runs), strict=True):
            fixed_point.to_words(values, exponent, part)
        masks.hide_words(runs)
        # The field is framed here, since protobuf would copy these megabytes three times.
        inner = _field(MaskingReply.WORDS_FIELD_NUMBER, words.length)
        return b"".join([_field(Reply.MASKING_FIELD_NUMBER, len(inner) + words.length), inner, buffer])


def _field(number: int, length: int) -> bytes:
    """What protobuf puts before a field of this many bytes: a tag, and the length in groups of 7 bits."""
    *leading, last = (length >> shift & 0x7F for shift in range(0, length.bit_length(), 7))
    return bytes([number << 3 | 2, *(group | 0x80 for group in leading), last])
