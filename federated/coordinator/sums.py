"""Adding up what the sites sent, plain or masked. Each argument holds one part for each site, by name."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from federated.errors import SiteError
from federated.protocol import fixed_point
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import dtype_of
from federated.protocol.fixed_point import Form, Words
from federated.protocol.masking_pb2 import Exact
from federated.protocol.thresholds import PRIME, RESIDUE

MALFORMED = "Its reply is malformed. Install the same release of federated everywhere."
_NOT_FINITE = "One of its numbers is not finite. Look for a missing-value code in the data, or rescale them."
_OVERFLOW = "The sum overflows. Look for a missing-value code in the data, or rescale them."
_UNCANCELLED = "The masks did not cancel, so a message was lost, repeated or changed. Run the study again."


def plain_totals(sent: Mapping[str, Sequence[np.ndarray]]) -> list[np.ndarray]:
    _check_alike({name: tuple([(a.dtype, a.shape) for a in terms]) for name, terms in sent.items()})
    totals = []
    with np.errstate(over="ignore", invalid="ignore"):
        for first, *others in zip(*sent.values(), strict=True):
            totals.append(total := first.copy())
            for term in others:
                total += term
            if not np.isfinite(total).all():
                guilty = [
                    name for name, terms in sent.items() if not all(np.isfinite(a).all() for a in terms)
                ]
                raise SiteError(dict.fromkeys(guilty or sent, _NOT_FINITE if guilty else _OVERFLOW))
    return totals


def masked_totals(
    sent: Mapping[str, Exact],
    guess: list[int],
    ask_for_words: Callable[[list[int]], Mapping[str, bytes]],
) -> tuple[list[np.ndarray], list[int]]:
    """With the large arrays' exponents. `ask_for_words(exponents)` is called unless those were guessed.

    A guess that is merely good enough is not used, so a total never depends on the sums before it.
    """
    forms = _common_forms({name: exact.forms.arrays for name, exact in sent.items()})
    length, number = fixed_point.slots_length(forms), 0
    for name, exact in sent.items():
        number += int.from_bytes(_of_length(exact.number, length, name), "little")
    slots = iter(fixed_point.from_slots(fixed_point.wrapped(number, length), len(sent)))
    if next(slots):
        raise SiteError(dict.fromkeys(sent, _UNCANCELLED))
    totals, exponents = {}, {}
    try:
        for i, form in enumerate(forms):
            if form.is_large:
                exponents[i] = fixed_point.exponent_for(next(slots), form)
            else:
                totals[i] = fixed_point.small_array(list(islice(slots, form.size)), form)
    except OverflowError:
        raise SiteError(dict.fromkeys(sent, _OVERFLOW)) from None
    if needed := list(exponents.values()):
        words = Words([forms[i] for i in exponents])
        offered = {name: exact.words for name, exact in sent.items()}
        runs = (needed == guess and _add_words(words, offered)) or _add_words(words, ask_for_words(needed))
        if runs is None:
            raise SiteError(dict.fromkeys(sent, _UNCANCELLED))
        for (i, exponent), part in zip(exponents.items(), words.arrays(runs), strict=True):
            totals[i] = fixed_point.large_array(part, exponent, forms[i])
    return [totals[i] for i in range(len(forms))], needed


def masked_test(sent: Mapping[str, bytes], least: int) -> NDArray[np.bool_]:
    """Which totals are below `least`."""
    _check_alike({name: len(data) for name, data in sent.items()})
    if len(next(iter(sent.values()))) % (least * RESIDUE.itemsize) != RESIDUE.itemsize * (least > 1):
        raise SiteError(dict.fromkeys(sent, MALFORMED))
    totals = np.array([np.frombuffer(data, RESIDUE) for data in sent.values()], np.int64).sum(axis=0) % PRIME
    if totals[:1].tolist() != [0]:
        raise SiteError(dict.fromkeys(sent, _UNCANCELLED))
    return (totals[1:].reshape(-1, least) == 0).any(axis=1)


def _add_words(words: Words, sent: Mapping[str, bytes]) -> list[np.ndarray] | None:
    """None if the zero that comes first is lost."""
    terms = (words.runs(_of_length(data, words.length, name)) for name, data in sent.items())
    totals = [run.copy() for run in next(terms)]
    for runs in terms:
        for total, run in zip(totals, runs, strict=True):
            total += run
    return None if totals[0][0] else totals


def _of_length(data: bytes, length: int, name: str) -> bytes:
    if len(data) != length:
        raise SiteError({name: MALFORMED})
    return data


def _common_forms(sent: Mapping[str, Sequence[Array]]) -> list[Form]:
    _check_alike({name: tuple([(a.type, *a.shape) for a in arrays]) for name, arrays in sent.items()})
    try:
        return [Form(dtype_of(array), tuple(array.shape)) for array in next(iter(sent.values()))]
    except ValueError:
        raise SiteError(dict.fromkeys(sent, MALFORMED)) from None


def _check_alike(forms: Mapping[str, Hashable]) -> None:
    ((usual, _),) = Counter(forms.values()).most_common(1)
    if odd := [name for name, own in forms.items() if own != usual]:
        model = next(name for name, own in forms.items() if own == usual)
        raise SiteError(dict.fromkeys(odd, f"Its arrays do not match those of site {model!r}."))
