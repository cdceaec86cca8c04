"""The coordinator's half. It passes letters between the sites, and learns only whether to stop."""

import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from federated.coordinator.federation import Federation
from federated.coordinator.sums import MALFORMED
from federated.errors import InputError, SiteError
from federated.progress import Progress, no_progress
from federated.protocol.envelope_pb2 import Request
from federated.protocol.limits import CHECK_BITS, FINENESSES, PADDED_SIZES, TOKENS
from federated.protocol.masking_pb2 import FromEach
from federated.protocol.overlap_pb2 import OverlapRequest, OverlapTestRequest
from federated.text import first_few

_STAGE = "Comparing the sites' scans"
_TOKENS_AT_ONCE = 1 << 21  # of all sites in one exchange, which is 64 MB


def check_overlap(federation: Federation, progress: Progress = no_progress) -> None:
    """Raises an InputError if some sites share too many scans. It comes before any sum of a cohort."""
    if federation.n_sites < 2:
        return
    begun = federation.releases(Request(overlap=OverlapRequest(begin={"sites": federation.names})))
    if earlier := [name for name, release in begun.items() if release.HasField("withheld")]:
        logging.getLogger("federated").warning(
            "The sites' scans are not compared, since %s approved this study under an earlier release. To "
            "find any scan that is at two sites, have them withdraw the study and approve it again.",
            first_few(earlier, 5),
        )
        return
    needs = ~federation.are_below(Request(overlap_test=OverlapTestRequest(needs={})), 1)
    lacking, ones, zeros, sizes, fineness = np.split(
        needs, np.cumsum([1, CHECK_BITS, CHECK_BITS, len(PADDED_SIZES)])
    )
    if not (sizes.any() and fineness.size) or fineness.size % FINENESSES:
        raise SiteError(dict.fromkeys(federation.names, MALFORMED))
    if lacking.any() or (ones & zeros).any():  # unless all hold the same finished check
        blocks = fineness.reshape(-1, FINENESSES).sum(axis=1) - 1
        _compare(federation, PADDED_SIZES[sizes.sum() - 1], blocks.clip(0).tolist(), progress)
    verdict = OverlapTestRequest(verdict=secrets.randbits(CHECK_BITS))
    if not federation.are_below(Request(overlap_test=verdict), 1).all():
        raise InputError(
            "Some scans are at more than one site, which would make the results look better than they are. "
            "The study has stopped before any training. Only the sites concerned know who they are, and how "
            "many scans they share. Ask every site to read overlap.txt, which only those sites have, in the "
            "study's folder. Run the study again once they have done what it says."
        )


def _compare(federation: Federation, size: int, fineness: list[int], progress: Progress) -> None:
    tokens = federation.n_sites * size * TOKENS * len(fineness)
    batches = list(_partners(federation.names, max(_TOKENS_AT_ONCE // (2 * tokens), 1)))
    for done, partners in enumerate(batches):
        progress(_STAGE, done, len(batches))
        offers = {
            name: OverlapRequest(offer={"partners": own, "size": size, "fineness": fineness})
            for name, own in partners.items()
        }
        letters = _post(federation, offers, partners)
        letters = _post(federation, {to: OverlapRequest(offers=own) for to, own in letters.items()}, partners)
        federation.releases({to: Request(overlap=OverlapRequest(answers=own)) for to, own in letters.items()})
    progress(_STAGE, len(batches), len(batches))


def _partners(names: Sequence[str], reach: int) -> Iterator[dict[str, list[str]]]:
    """The sites stand in a circle. In each batch, each meets `reach` more on either side."""
    count = len(names)
    for first in range(1, count // 2 + 1, reach):
        steps = [way * step for step in range(first, min(first + reach, count // 2 + 1)) for way in (1, -1)]
        yield {name: sorted({names[(k + step) % count] for step in steps}) for k, name in enumerate(names)}


def _post(
    federation: Federation, requests: Mapping[str, OverlapRequest], partners: Mapping[str, list[str]]
) -> dict[str, FromEach]:
    """The letters that the sites reply with, by recipient and then by sender."""
    releases = federation.releases({name: Request(overlap=own) for name, own in requests.items()})
    sent = {name: release.letters.sites for name, release in releases.items()}
    if wrong := [name for name, letters in sent.items() if sorted(letters) != partners[name]]:
        raise SiteError(dict.fromkeys(wrong, MALFORMED))
    return {to: FromEach(sites={name: sent[name][to] for name in own}) for to, own in partners.items()}
