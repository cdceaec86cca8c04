"""A site's answers to the requests in overlap.proto, and what it tells its administrator."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from federated.data.cohort import Cohort
from federated.data.tables.cells import csv_text
from federated.errors import InputError
from federated.overlap.tokens import Scans
from federated.protocol.envelope_pb2 import Release
from federated.protocol.limits import CHECK_BITS, FINENESSES, MAX_SITES, PADDED_SIZES, TOKENS
from federated.protocol.overlap_pb2 import OverlapRequest, OverlapTestRequest
from federated.protocol.thresholds import Threshold
from federated.site.privacy.intersection import Intersection, Points, padded_points
from federated.site.privacy.operation import OUT_OF_ORDER, Operation, Output, Ranges, Terms, no_choices
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.storage.files import write_file
from federated.storage.formats import open_record
from federated.text import csv_bytes

FORMAT = 1
NOTICE, LISTING, _RECORD = "overlap.txt", "shared-scans.csv", "overlap.json"
_HARMLESS = 0.01  # of the scans that are scored together; copies then raise their AUC by less than 0.01

BLINDED_SCANS = Output(
    title="Blinded tokens of its scans, sealed for each other site",
    holds="The site turns each scan into scrambled tokens, and encrypts them so that only one other site can "
    "read them. The coordinator cannot read them. The other site learns how many scans the two sites share. "
    "It learns which scans they are only if this site lists it under name_shared_scans. A site that cheats "
    "could test whether scans that it holds are also here.",
    consent="always",
    is_release=True,
    since=3,
)
SHARES_SCANS = Output(
    title="Whether any site shares too many scans",
    holds="The coordinator gets one answer, yes or no, for all the sites together. It also learns roughly "
    "how many subjects the largest site has, and roughly how much scans differ at the site where they are "
    "most alike.",
    consent="always",
    since=3,
)


class _Check:
    """One attempt. A finished check is kept, and serves again while no site's scans have changed."""

    def __init__(self, site: Site) -> None:
        self._site, self._folder, cohort = site, site.setup.folder, _before_screening(site.setup)
        files = site.setup.files
        measures = [each.measure for each in files.blocks.values() or [files]] if files else []
        self._blocks = [
            Scans(block.features, is_connectome=bool(measures) and measures[place] != "features")
            for place, block in enumerate(cohort.blocks.values() or [cohort])
        ]
        self._ids, held_out = cohort.ids, 0 if cohort.held_out is None else int(cohort.held_out.sum())
        scored = [len(self._ids) - held_out, *[held_out] * (held_out >= max(site.policy.min_count, 1))]
        self._harmless = int(_HARMLESS * min(scored))
        self._others: list[str] = []
        self._basis = ""
        self._number: int | None = None  # of the finished check that it holds
        self._counts: dict[str, int] = {}
        self._named: dict[str, list[int]] = {}  # rows, by the site that has them too
        self._points: Points = []
        self._pending: dict[str, Intersection] = {}

    def begin(self, sites: list[str]) -> None:
        self._others = sorted(set(sites) - {self._site.name})
        facts = json.dumps([self._others, self._ids, sorted(self._site.policy.name_shared_scans)])
        digest = hashlib.sha256(facts.encode())
        for block in self._blocks:
            digest.update(block.values.tobytes())
        self._basis = digest.hexdigest()
        if self._folder is None or not (path := self._folder / _RECORD).exists():
            return
        # One that cannot be read is only work to do again.
        with suppress(InputError), open_record(path, FORMAT, 1 << 26, "a check", "") as record:
            if record["basis"] == self._basis:
                counts = {name: int(record["counts"][name]) for name in self._others}
                named = {name: [*map(int, record["named"][name])] for name in self._others}
                self._number, self._counts, self._named = int(record["number"]), counts, named

    def needs(self) -> np.ndarray:
        is_held, bits = self._number is not None, (self._number or 0) >> np.arange(CHECK_BITS) & 1
        sizes = len(self._ids) > np.array([0, *PADDED_SIZES[:-1]])
        fineness = (np.arange(FINENESSES) <= block.fineness for block in self._blocks)
        return np.concatenate([[not is_held], bits, (1 - bits) * is_held, sizes, *fineness])

    def offer(self, request: OverlapRequest.Offer) -> dict[str, bytes]:
        if len(request.fineness) != len(self._blocks) or request.size < len(self._ids):
            raise InputError("It refuses a comparison of scans that does not fit its cohort or its blocks.")
        if not self._points:
            self._site.policy.check_cohort()
            each = enumerate(zip(self._blocks, request.fineness, strict=True))
            of_blocks = [block.tokens(fineness, place) for place, (block, fineness) in each]
            tokens = [[token for own in scan for token in own] for scan in zip(*of_blocks, strict=True)]
            self._points = padded_points(tokens, request.size, TOKENS * len(self._blocks))
            self._number, self._counts, self._named = None, {}, {}
        if not set(request.partners) <= set(self._others) - set(self._counts):
            raise InputError(OUT_OF_ORDER)
        self._pending = {name: Intersection(self._points) for name in request.partners}
        return {name: self._seal(name, "offer", own.offer()) for name, own in self._pending.items()}

    def answer(self, offers: Mapping[str, bytes]) -> dict[str, bytes]:
        trusted = self._site.policy.name_shared_scans
        return {
            name: self._seal(name, "answer", own.answer(offer, names_scans=name in trusted))
            for name, own, offer in self._open("offer", offers)
        }

    def count(self, answers: Mapping[str, bytes]) -> None:
        for name, own, answer in self._open("answer", answers):
            self._counts[name], rows = own.count(answer)
            self._named[name] = [row for row in rows if row < len(self._ids)]
        self._pending = {}

    def finish(self, number: int) -> bool:
        """Whether the study must stop."""
        if sorted(self._counts) != self._others:
            raise InputError(OUT_OF_ORDER)
        notice = "\n".join(self._notice())
        if notice:
            logging.getLogger("federated").warning("%s", notice)
        if self._folder:
            self._write(self._folder, number if self._number is None else self._number, notice)
        return self._stops

    @property
    def _stops(self) -> bool:
        return sum(self._counts.values()) > self._harmless

    def _notice(self) -> Iterator[str]:
        shared = {name: count for name, count in sorted(self._counts.items()) if count}
        for name, count in shared.items():
            yield f"Site {name!r} also has {count:,} of this site's {len(self._ids):,} scans."
        if self._stops:
            yield (
                "The study has stopped, since a scan that counts twice makes the results look better than "
                "they are. The coordinator has not been told which sites share scans, or how many."
            )
        elif shared:
            yield "They are too few to matter here, so this site has not stopped the study."
        if any(self._named.values()):
            yield (
                f"{LISTING}, beside {NOTICE}, lists those that the other site has agreed to name. Take their "
                "rows out of the subject table, and approve the study again."
            )
        if unnamed := [name for name in shared if not self._named[name]]:
            yield (
                f"Agree with {', '.join(map(repr, unnamed))} on which site keeps them. If neither of you can "
                "tell who they are, the site that keeps them lists the other under [privacy] in its own "
                f'file, as in name_shared_scans = ["{unnamed[0]}"], and approves the study again. The next '
                f"run then writes their ids into {LISTING} at the other site, which leaves them out."
            )

    def _write(self, folder: Path, number: int, notice: str) -> None:
        listed = [(csv_text(self._ids[row]), name) for name, rows in self._named.items() for row in rows]
        for name in (NOTICE, LISTING):
            (folder / name).unlink(missing_ok=True)
        if notice:
            write_file(folder / NOTICE, f"{notice}\n".encode())
        if listed:
            write_file(folder / LISTING, csv_bytes([("id", "also_at"), *listed]))
        record = {"basis": self._basis, "number": number, "counts": self._counts, "named": self._named}
        write_file(folder / _RECORD, json.dumps({"format": FORMAT} | record).encode())

    def _seal(self, recipient: str, subject: str, text: bytes) -> bytes:
        seals = self._site.summands.seals()
        return seals.seal(recipient, subject, text) if seals else text

    def _open(self, subject: str, letters: Mapping[str, bytes]) -> Iterator[tuple[str, Intersection, bytes]]:
        if set(letters) != set(self._pending):
            raise InputError(OUT_OF_ORDER)
        seals = self._site.summands.seals()
        for name, own in self._pending.items():
            yield name, own, seals.open(name, subject, letters[name]) if seals else letters[name]


def _before_screening(setup: SiteSetup) -> Cohort:
    """`within_sd` needs sums, and two runs' sums would give away the subjects who were taken out between."""
    if isinstance(source := setup.source, Cohort):
        return source
    from federated.data.loading import load_cohort

    data = source.data.model_copy(update={"within_sd": {}})
    return load_cohort(data, source.atlas, setup.name, workspace=setup.folder, listing=source.listing)


def _correspond(site: Site, request: OverlapRequest) -> Release:
    letters = {}
    match request.WhichOneof("step"):
        case "begin":
            site.parts.pop(_Check, None)
            site.part(_Check).begin(list(request.begin.sites))
        case "offer":
            letters = site.part(_Check).offer(request.offer)
        case "offers":
            letters = site.part(_Check).answer(request.offers.sites)
        case _:
            site.part(_Check).count(request.answers.sites)
    return Release(letters={"sites": letters})


def _test(site: Site, request: OverlapTestRequest) -> Threshold:
    if _Check not in site.parts:
        raise InputError(OUT_OF_ORDER)
    if request.HasField("verdict"):
        return Threshold(np.array([site.parts.pop(_Check).finish(request.verdict)], dtype=np.int64), 1)
    return Threshold(site.part(_Check).needs().astype(np.int64), 1)


def _limits(request: OverlapRequest) -> Ranges:
    yield "sites", max(len(request.begin.sites), len(request.offer.partners)), 0, MAX_SITES
    if request.HasField("offer"):
        yield "scans", request.offer.size, PADDED_SIZES[0], PADDED_SIZES[-1]
        yield "fineness", max(request.offer.fineness, default=0), 0, FINENESSES - 1


def _terms(site: Site, request: OverlapRequest) -> Terms:
    if request.HasField("begin") and site.roster:
        yield "the sites", set(request.begin.sites) == set(site.roster)


OPERATIONS = (
    Operation(
        name="overlap",
        sends=BLINDED_SCANS,
        limits=_limits,
        as_approved=_terms,
        answer=_correspond,
        before_open=True,
    ),
    Operation(
        name="overlap_test",
        sends=SHARES_SCANS,
        limits=no_choices,
        as_approved=no_choices,
        answer=_test,
        before_open=True,
    ),
)
