"""One kind of request, with all that a site needs in order to answer it safely."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from federated.errors import InputError
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release, Reply
from federated.protocol.thresholds import Threshold

if TYPE_CHECKING:
    from federated.site.site import Site

# "always", or a setting under [privacy]
Consent = Literal["always", "plain_sums", "permuted_sums", "leave_out", "site_figures", "weights"]
Ranges = Iterable[tuple[str, float, float, float]]  # what, its value, the least and the most
Terms = Iterable[tuple[str, bool]]  # what is compared, and whether it is as approved
APPROVAL_FORMAT = 3
OUT_OF_ORDER = "It refuses a step that is out of order. Run the study again."
UNKNOWN = "It does not know this request. Install the same release of federated everywhere."


@dataclass(frozen=True, kw_only=True)
class Output:
    """Something that leaves a site, in the words of the approval, the audit, the report and the docs."""

    title: str
    holds: str
    consent: Consent
    is_release: bool = False  # about one site, which may withhold it. Refusing a sum ends the study
    is_private: bool = False  # it says nothing of subjects, or the privacy ledger covers it
    since: int = 1  # the first format of approval whose text showed it

    def __post_init__(self) -> None:
        if self.consent not in get_args(Consent) or not (self.title and self.holds):
            raise TypeError(f"An output needs a title, a description, and one of {get_args(Consent)}.")


@dataclass(frozen=True, kw_only=True)
class Operation:
    """The three functions get the request's own message, or the arrays of a `Call` by name.

    `limits` refuses what no study would ask, before it costs time or memory. `as_approved` compares the
    request with `site.approved`, and is left at the first difference. `answer` gives the site's terms of
    a sum, its counts for a threshold test, or a release.
    """

    name: str  # see `protocol.kinds.kind_of`
    sends: Output
    limits: Callable[[Any], Ranges]
    as_approved: Callable[["Site", Any], Terms]
    answer: Callable[["Site", Any], list[np.ndarray] | Threshold | Release | Reply]
    before_open: bool = False  # may come before the site has checked its cohort
    per_block: bool = False  # may be asked of one block; a model is scored, saved and released only whole
    is_frequent: bool = False  # so that a simulation saves a twentieth of its time by not checking limits

    def __post_init__(self) -> None:
        checks = (self.limits, self.as_approved, self.answer)
        if not isinstance(self.sends, Output) or not all(map(callable, checks)):
            raise TypeError(f"Operation {self.name!r} needs an Output, and three functions.")


def no_choices(*_: object) -> tuple[()]:
    """The limits or the terms of a request that leaves the coordinator nothing to choose."""
    return ()


def shaped(array: Array, *shape: int) -> np.ndarray:
    """An array of a request, which the site's own data require to have this shape."""
    if tuple(array.shape) != shape:
        raise InputError("It refuses an array that does not fit its features. Run the study again.")
    return unpack(array)
