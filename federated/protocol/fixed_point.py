"""Summands as whole numbers, which is what masks can be added to.

Small arrays mix scales, so all their entries go into slots of one long integer, each wide enough to need
no range. A large array goes as words of its own width that count in one power of two, which is chosen from
the total of the sites' largest magnitudes. Rounding is away from zero: zero stays zero, nothing else
becomes zero, and a sum of squares is not understated.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from federated.compiled import kernel
from federated.errors import InputError

FEWEST_SITES = 3  # of two, each could subtract its own term from the total
SMALL = 512  # entries
LARGEST = 2.0**222  # about 7e66
SLOT_BYTES = 64
CHECK_BYTES = 8  # the words start with a zero, as the slots do, which shows whether the masks cancelled
_FRACTION_BITS = 272  # exact for every float32, and for a float64 from 1e-65
_BIAS = 1 << 495  # keeps a slot positive, so that it never borrows; 65,536 terms still fit
_SPARE_BITS = 12  # a site's largest magnitude is seldom this many doublings below the total of them
_CANNOT_WRAP = 2**44  # a term of a 64-bit sum, even at the most sites
_WIDTHS = (8, 4, 2)  # of words, in bytes
_SUMMABLE = {np.dtype(code) for code in ("f4", "f8", "i2", "i4", "i8")}


class Form(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_large(self) -> bool:
        return self.size > SMALL

    @property
    def slots(self) -> int:
        return 1 if self.is_large else self.size

    @property
    def is_summable(self) -> bool:
        return self.dtype in _SUMMABLE


def largest_magnitude(values: np.ndarray) -> float:
    """NaN if there is one."""
    return max(float(values.max()), -float(values.min()))


def declared(magnitude: float, form: Form) -> float:
    """The magnitude that a site adds to their total. Whole numbers need no scale, and so mostly give none."""
    return 0.0 if form.dtype == np.int64 and magnitude < _CANNOT_WRAP else magnitude


def to_slots(numbers: Iterable[float]) -> int:
    """Each is a Python float or int."""
    slots = [_BIAS]
    for number in numbers:
        if not abs(number) < LARGEST:
            raise InputError(
                f"One of its numbers is not finite, or is above {LARGEST:.0e}. "
                "Look for a missing-value code in the data, or rescale them."
            )
        scaled = number * (1 << _FRACTION_BITS)
        slots.append(_BIAS + (math.ceil(scaled) if scaled > 0 else math.floor(scaled)))
    return int.from_bytes(b"".join([slot.to_bytes(SLOT_BYTES, "little") for slot in slots]), "little")


def slots_length(forms: Sequence[Form]) -> int:
    """In bytes."""
    return SLOT_BYTES * (1 + sum(form.slots for form in forms))


def wrapped(number: int, length: int) -> bytes:
    """Masks are added modulo the whole length. Without carries, each part's own sum would show."""
    return (number & ((1 << 8 * length) - 1)).to_bytes(length, "little")


def from_slots(total: bytes, terms: int) -> list[int]:
    """The totals in fixed point, the zero first."""
    bias = terms * _BIAS
    starts = range(0, len(total), SLOT_BYTES)
    return [int.from_bytes(total[start : start + SLOT_BYTES], "little") - bias for start in starts]


def small_array(slots: Sequence[int], form: Form) -> np.ndarray:
    """Raises OverflowError if the type cannot hold a total."""
    if form.dtype.kind == "i":
        return np.array([slot >> _FRACTION_BITS for slot in slots], form.dtype).reshape(form.shape)
    values = [slot / (1 << _FRACTION_BITS) for slot in slots]
    if values and max(map(abs, values)) > float(np.finfo(form.dtype).max):
        raise OverflowError
    return np.array(values, form.dtype).reshape(form.shape)


def exponent_for(slot: int, form: Form) -> int:
    """The finest at which no sum of words can wrap, given the total of the largest magnitudes.

    Raises OverflowError if the type might not hold a total.
    """
    bound = 1.001 * (slot / (1 << _FRACTION_BITS))  # with room for every site to round up
    exponent = math.frexp(bound)[1] - (8 * form.dtype.itemsize - 1)
    if exponent > 0 if form.dtype.kind == "i" else bound > float(np.finfo(form.dtype).max):
        raise OverflowError
    return 0 if form.dtype.kind == "i" else exponent


def fits(magnitude: float, exponent: int, form: Form) -> bool:
    if exponent != 0 if form.dtype.kind == "i" else abs(exponent) > 2 * _FRACTION_BITS:
        return False
    return math.ldexp(magnitude, -exponent) + 1 < 2.0 ** (8 * form.dtype.itemsize - 1)


def suits(magnitude: float, exponent: int, form: Form) -> bool:
    """For an exponent that is only a guess. A far coarser sum would show how many terms are not zero."""
    if not fits(magnitude, exponent, form):
        return False
    return form.dtype.kind == "i" or not magnitude or not fits(magnitude, exponent - _SPARE_BITS, form)


class Words:
    """Where the large arrays lie in a message: after the zero, in runs of one width, the widest first."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self._forms = forms
        sizes = [
            sum(width * form.size for form in forms if form.dtype.itemsize == width) for width in _WIDTHS
        ]
        self._ends = list(accumulate(sizes, initial=CHECK_BYTES))[1:]
        self.length = self._ends[-1]

    def runs(self, buffer: bytes | memoryview) -> list[np.ndarray]:
        """The words of each width. Their sums wrap around."""
        view, spans = memoryview(buffer), zip(pairwise([0, *self._ends]), _WIDTHS, strict=True)
        return [np.frombuffer(view[start:end], f"<i{width}") for (start, end), width in spans]

    def arrays(self, runs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each array's part of the runs."""
        rest, parts = dict(zip(_WIDTHS, [runs[0][1:], *runs[1:]], strict=True)), []
        for form in self._forms:
            run = rest[form.dtype.itemsize]
            parts.append(run[: form.size])
            rest[form.dtype.itemsize] = run[form.size :]
        return parts


def to_words(values: np.ndarray, exponent: int, words: np.ndarray) -> None:
    if values.dtype.kind == "i":
        words[:] = values.ravel()
    else:
        _round_outwards(values.ravel(), 2.0**-exponent, words)


def large_array(words: np.ndarray, exponent: int, form: Form) -> np.ndarray:
    if form.dtype.kind == "i":
        return words.reshape(form.shape)
    return np.multiply(words, 2.0**exponent, out=np.empty(form.size, form.dtype)).reshape(form.shape)


@kernel
def _round_outwards(values: np.ndarray, scale: float, words: np.ndarray) -> None:
    for i in range(len(values)):
        value = np.float64(values[i])
        size = max(np.ceil(abs(value) * scale), np.float64(value != 0))  # the product may underflow
        words[i] = -size if value < 0 else size
