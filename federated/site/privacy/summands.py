"""The arrays that a site adds to a sum, as they leave it."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from federated.errors import InputError
from federated.protocol import fixed_point, thresholds
from federated.protocol.arrays import describe, pack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.fixed_point import Form, Words
from federated.protocol.masking_pb2 import FromEach, MaskingReply, MaskingRequest
from federated.protocol.thresholds import Threshold
from federated.site.privacy.agreement import Agreement, Identity
from federated.site.privacy.letters import Seals
from federated.site.privacy.masks import Mask, Masks
from federated.site.privacy.operation import OUT_OF_ORDER


class _Large(NamedTuple):
    values: np.ndarray
    form: Form
    magnitude: float


class Summands:
    def __init__(self, name: str, identity: Identity | None) -> None:
        self._name, self._identity = name, identity
        self._agreement: Agreement | None = None
        self._masks: Masks | None = None
        self._seals: Seals | None = None
        self._secret = self._sealed_secret = b""  # which all sites share, and the coordinator lacks
        self._large: list[_Large] = []  # until the exponents come
        self._guess: Sequence[int] = ()
        self._masked = self._sits_out = False

    @property
    def masked_sites(self) -> int:
        """How many sites' terms of the sum in hand can be seen only together."""
        return self._masks.n_sites if self._masked and self._masks else 1

    def hear(self, request: Request, message: bytes) -> None:
        """Comes before the answer to every request."""
        self._masked, self._sits_out = request.masked, request.sits_out == self._name != ""
        self._guess = tuple(request.guess.of_array)
        if not request.masking.HasField("exponents"):
            self._large = []
        if self._seals and request.HasField("secret"):
            self._sealed_secret = request.secret.sites.get(self._name, b"")
        if self._masks:
            self._masks.hear(message)

    def handle(self, request: MaskingRequest) -> Reply:
        agreement, self._agreement = self._agreement, None  # a step that is refused ends the attempt
        match request.WhichOneof("kind"):
            case "new_key":
                self._masks = self._seals = None
                self._agreement = Agreement(self._name, self._identity)
                return Reply(masking=MaskingReply(key=self._agreement.key))
            case "keys" if agreement and not agreement.is_signed:
                signature, self._agreement = agreement.sign(request.keys.sites), agreement
                return Reply(masking=MaskingReply(signature=signature))
            case "signatures" if agreement and agreement.is_signed:
                self._masks, self._seals = agreement.conclude(request.signatures.sites)
                return Reply(masking=MaskingReply(agreed=True, secret=self._share_secret(self._seals)))
            case "exponents" if self._masks and self._large:
                return self._words(self._masks, request.exponents.of_array)
        raise InputError(OUT_OF_ORDER)

    def reply(self, arrays: Iterable[np.ndarray]) -> Reply:
        arrays = [np.zeros_like(values) if self._sits_out else values for values in arrays]
        if self._masked and self._masks:
            return self._exact(self._masks, arrays)
        if self._masked or self._identity:
            raise InputError("It sends no sum before masks have been agreed. Run the study again.")
        reply = Reply(summands={})
        for values in arrays:
            pack(values, reply.summands.arrays.add())
        return reply

    def test(self, threshold: Threshold) -> Reply:
        if not (self._masked and self._masks and self._seals):
            return self.reply([threshold.counts.ravel().astype(np.int64)])
        mask, first = self._masks.next(), self._seals.others[0]
        zeros = bytes(thresholds.random_bytes(threshold))
        if threshold.least == 1:  # which needs no common multiple, and so holds against sites in league too
            random = secrets.token_bytes(len(zeros))
        else:
            self._secret = self._secret or self._seals.open(first, "secret", self._sealed_secret)
            random = self._masks.stream(self._secret).update(zeros)
        own = Threshold(threshold.counts * (not self._sits_out), threshold.least)
        terms = thresholds.blinded(own, random, subtracts=self._name < first)
        return Reply(masking=MaskingReply(residues=mask.hide_residues(np.append(0, terms))))

    def seals(self) -> Seals | None:
        """None among sites that have one owner and mask nothing, whose letters need no seal."""
        if self._identity and not self._seals:
            raise InputError("It writes to no site before keys have been agreed. Run the study again.")
        return self._seals

    def _share_secret(self, seals: Seals) -> FromEach | None:
        self._secret = secrets.token_bytes(32) if self._name < seals.others[0] else b""
        if not self._secret:
            return None
        return FromEach(sites={name: seals.seal(name, "secret", self._secret) for name in seals.others})

    def _exact(self, masks: Masks, arrays: list[np.ndarray]) -> Reply:
        reply, numbers, large = Reply(), list[float](), []
        forms = [Form(values.dtype, values.shape) for values in arrays]
        for values, form in zip(arrays, forms, strict=True):
            if not form.is_summable:
                raise TypeError(f"Cannot mask {form.dtype}.")
            describe(values, reply.masking.exact.forms.arrays.add())
            if form.is_large:
                large.append(_Large(values, form, fixed_point.largest_magnitude(values)))
                numbers.append(fixed_point.declared(large[-1].magnitude, form))
            else:
                numbers += values.ravel().tolist()
        number, mask = fixed_point.to_slots(numbers), masks.next()
        reply.masking.exact.number = mask.hide_number(number, fixed_point.slots_length(forms))
        self._large = large
        if not large or len(large) != len(self._guess):
            return reply
        if _all(fixed_point.suits, large, self._guess):
            reply.masking.exact.words = _hidden_words(large, self._guess, mask)
        else:  # sending nothing, or zeros, would single the site out or give the sum of the others
            reply.masking.exact.words = secrets.token_bytes(Words([array.form for array in large]).length)
        return reply

    def _words(self, masks: Masks, exponents: Sequence[int]) -> Reply:
        large, self._large = self._large, []  # many roundings of one sum would tell more than the sum
        if len(exponents) != len(large) or not _all(fixed_point.fits, large, exponents):
            raise InputError("It refuses a scale at which its numbers would overflow. Run the study again.")
        reply = Reply()
        reply.masking.words = _hidden_words(large, exponents, masks.next())
        return reply


def _all(test: Callable[[float, int, Form], bool], large: list[_Large], exponents: Sequence[int]) -> bool:
    return all(test(a.magnitude, exponent, a.form) for a, exponent in zip(large, exponents, strict=True))


def _hidden_words(large: list[_Large], exponents: Sequence[int], mask: Mask) -> bytes:
    words = Words([array.form for array in large])
    buffer = np.empty(words.length, np.uint8).data
    runs = words.runs(buffer)
    runs[0][0] = 0
    for array, exponent, part in zip(large, exponents, words.arrays(runs), strict=True):
        fixed_point.to_words(array.values, exponent, part)
    mask.hide_words(runs)
    return buffer.tobytes()
