"""The coordinator's only view of the sites. Whatever is wrong with a reply is raised as a SiteError."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from federated.coordinator.sums import MALFORMED, masked_test, masked_totals, plain_totals
from federated.errors import InputError, SiteError
from federated.protocol.arrays import is_sound, unpack
from federated.protocol.engine import Engine, for_each
from federated.protocol.envelope_pb2 import Failure, Release, Reply, Request
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.kinds import FAILURE, WITHHELD, kind_of
from federated.protocol.masking_pb2 import Exponents, FromEach, MaskingRequest, NewKey

Content = TypeVar("Content")
Requests = Request | Mapping[str, Request]  # one for all sites, or one of the same kind for each

_LONGEST_TEXT = 2_000  # of a site's cause of failure
_LONGEST_KEY = 100  # bytes, of a key or a signature
_MOST_GUESSES = 2  # as in one fit's round; with many fits some exponent nearly always changes
# Any other release has its request's name.
_RELEASED_AS = {"site_scores": "scores", "private_open": "schema", "overlap": "letters"}


@dataclass
class Traffic:
    """Totals over all sites. Down is towards the sites."""

    rounds: int = 0
    bytes_down: int = 0
    bytes_up: int = 0


@dataclass
class _Masks:
    agreed: bool = False
    guess: list[int] = field(default_factory=list)  # at the next sum's exponents
    secret: FromEach = field(default_factory=FromEach)  # the sites' own, sealed


class Federation:
    def __init__(self, engine: Engine, masked: bool = False) -> None:
        self._engine, self.masked = engine, masked
        self.names = tuple(engine.names)
        self.n_sites = len(self.names)
        self.traffic = Traffic()
        self.sent: dict[str, dict[str, list[int]]] = {name: {} for name in self.names}  # messages and bytes
        self.sits_out, self.block = "", 0
        self._masks = _Masks()
        if masked and self.n_sites < FEWEST_SITES:
            raise InputError(
                f"Masked sums need at least {FEWEST_SITES} sites, and this study has {self.n_sites}. "
                "Of two, each could subtract its own term from the total. Add a site."
            )

    def without(self, name: str) -> "Federation":
        """A view whose totals leave one site out. That site still takes part, and adds zeros."""
        others = copy(self)
        others.sits_out, others.n_sites = name, self.n_sites - 1
        return others

    def of_block(self, number: int) -> "Federation":
        """A view whose requests are about one block of features. Blocks count from 1."""
        view = copy(self)
        view.block = number
        return view

    def begin(self) -> None:
        """Have the sites agree on fresh masks, if sums are masked. The first `total` would do so too."""
        if self.masked:
            self._masks.agreed = False
            keys = self._relay(MaskingRequest(new_key=NewKey()), "key")
            signatures = self._relay(MaskingRequest(keys=keys), "signature")
            last = Request(masking=MaskingRequest(signatures=signatures))
            self._masks.secret = self._ask(last, "agreed", attrgetter("masking.secret"))[min(self.names)]
            self._masks.agreed = True

    def total(self, request: Request, *, like_last: bool = True) -> list[np.ndarray]:
        """Ask every site, and add up each of the arrays that they return. All aggregation is done here.

        A masked sum that is `like_last` tries the last one's scale first, which may save an exchange.
        """
        self._start_sum(request)
        if not self.masked:
            return plain_totals(self._ask(request, "summands", _summands))
        request.guess.of_array[:] = guess = self._masks.guess if like_last else []
        sent = self._ask(request, "exact", attrgetter("masking.exact"))
        totals, exponents = masked_totals(sent, guess, partial(self._words, request))
        self._masks.guess = exponents if len(exponents) <= _MOST_GUESSES else []
        self._masks.agreed = True
        return totals

    def are_below(self, request: Request, least: int) -> NDArray[np.bool_]:
        """A threshold test of each total of the sites' counts. If sums are masked, it tells nothing more."""
        if not self.masked:
            return self.total(request)[0] < least
        self._start_sum(request)
        if least > 1:
            request.secret.CopyFrom(self._masks.secret)
        found = masked_test(self._ask(request, "residues", attrgetter("masking.residues")), least)
        self._masks.agreed = True
        return found

    def releases(self, request: Requests, totals: Sequence[np.ndarray] = ()) -> dict[str, Release]:
        """What each site is willing to say about itself alone, by name: perhaps its terms of `totals`."""
        if isinstance(request, Request):
            request.block = self.block
        releases = self._ask(request, "release", attrgetter("release"))
        asked = _any_of(request).WhichOneof("kind") or ""
        if wrong := [name for name, release in releases.items() if not _answers(release, asked, totals)]:
            raise SiteError(dict.fromkeys(wrong, MALFORMED))
        return releases

    def _start_sum(self, request: Request) -> None:
        request.masked, request.sits_out, request.block = self.masked, self.sits_out, self.block
        if not self._masks.agreed:
            self.begin()
        self._masks.agreed = False  # if this sum fails, the sites' counters may be out of step

    def _relay(self, request: MaskingRequest, expected: str) -> FromEach:
        sent = self._ask(Request(masking=request), expected, attrgetter(f"masking.{expected}"))
        if wrong := [name for name, value in sent.items() if len(value) > _LONGEST_KEY]:
            raise SiteError(dict.fromkeys(wrong, MALFORMED))
        return FromEach(sites=sent)

    def _words(self, asked: Request, exponents: list[int]) -> dict[str, bytes]:
        request = Request(masking=MaskingRequest(exponents=Exponents(of_array=exponents)))
        return self._ask(request, "words", attrgetter("masking.words"), part_of=asked)

    def _ask(
        self,
        request: Requests,
        expected: str,
        read: Callable[[Reply], Content],
        part_of: Request | None = None,
    ) -> dict[str, Content]:
        message = (
            request.SerializeToString()
            if isinstance(request, Request)
            else [request[name].SerializeToString() for name in self.names]
        )
        answers = self._engine.exchange(message)
        self.traffic.rounds += 1
        self.traffic.bytes_down += sum(map(len, for_each(message, len(self.names))))
        self.traffic.bytes_up += sum(map(len, answers))
        contents, failures, kind = {}, {}, kind_of(part_of or _any_of(request))
        for name, answer in zip(self.names, answers, strict=True):
            try:
                reply = Reply.FromString(answer)
                if expected not in (reply.WhichOneof("kind"), reply.masking.WhichOneof("kind")):
                    raise ValueError("Another kind of reply.")
                contents[name] = read(reply)
                key = f"{kind} {WITHHELD}" if reply.release.HasField("withheld") else kind
            except (DecodeError, ValueError):
                failures[name], key = _failure(answer), f"{kind} {FAILURE}"
            messages, size = self.sent[name].get(key, (0, 0))
            self.sent[name][key] = [messages + 1, size + len(answer)]
        if failures:
            raise SiteError(
                {name: failure.cause[:_LONGEST_TEXT] for name, failure in failures.items()},
                is_input_error=all(failure.is_input_error for failure in failures.values()),
            )
        return contents


def _any_of(request: Requests) -> Request:
    return request if isinstance(request, Request) else next(iter(request.values()))


def _summands(reply: Reply) -> list[np.ndarray]:
    return [unpack(array) for array in reply.summands.arrays]


def _failure(answer: bytes) -> Failure:
    try:
        failure = Reply.FromString(answer).failure
    except DecodeError:
        failure = Failure()
    return failure if failure.cause else Failure(cause=MALFORMED)


def _answers(release: Release, asked: str, totals: Sequence[np.ndarray]) -> bool:
    kind = release.WhichOneof("kind")
    if kind == "withheld":
        return _RELEASED_AS.get(asked, asked) != "schema" and len(release.withheld) <= _LONGEST_TEXT
    if kind != _RELEASED_AS.get(asked, asked) or not is_sound(release):
        return False
    census, tally = release.census, release.scores.tally
    parts = {
        "census": (census.counts, census.outcome),
        "scores": (tally.counts, tally.histogram, tally.curve),
    }
    terms = parts.get(kind, ())
    return all(term.shape for term in terms) and all(
        (own.dtype, own.ndim, len(own)) == (total.dtype, total.ndim, len(total))
        for own, total in zip(map(unpack, terms), totals, strict=False)
    )
