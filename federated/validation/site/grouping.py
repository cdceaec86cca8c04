"""Who stays together at a site: the groups that it was given, joined by the repeat scans that it finds."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.data.tables.cells import csv_text
from federated.storage.files import write_file
from federated.text import csv_bytes
from federated.validation.site.repeats import Codes, find_repeats, merged
from federated.validation.site.shared_people import read_matches

_LISTING = "repeats.csv"


class Grouping:
    """Nothing is sought until it is needed, so a study that scores nobody pays nothing."""

    def __init__(self, cohort: Cohort, folder: Path | None = None, simulated: bool = False) -> None:
        self.given = np.arange(len(cohort.labels)) if cohort.groups is None else cohort.groups
        self._cohort, self._folder, self._simulated = cohort, folder, simulated
        if folder:
            (folder / _LISTING).unlink(missing_ok=True)

    @cached_property
    def codes(self) -> Codes:
        shared = self._matches[0]
        return merged(merged(np.where(shared < 0, shared, self.given), self.given), self._people)

    @cached_property
    def digest(self) -> str:
        """Empty if repeats have changed nothing."""
        is_same = np.array_equal(self.codes, self.given)
        return "" if is_same else hashlib.sha256(self.codes.tobytes()).hexdigest()[:16]

    def unseen(self, trains: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Who has no scan among those that train."""
        return ~np.isin(self._people, self._people[trains | self._matches[1]])

    @cached_property
    def _matches(self) -> tuple[Codes, NDArray[np.bool_]]:
        return read_matches(self._folder if self._simulated else None, len(self.given))

    @cached_property
    def _people(self) -> Codes:
        people = merged(self._matches[0], find_repeats(self._cohort.features))
        _, places, scans = np.unique(people, return_inverse=True, return_counts=True)
        (rows,) = np.nonzero((scans[places] > 1) | (people < 0))
        if self._folder and len(rows):
            self._write_listing(self._folder, rows[np.argsort(people[rows], kind="stable")], people)
        return people

    def _write_listing(self, folder: Path, rows: NDArray[np.intp], people: Codes) -> None:
        ids, listed = self._cohort.ids, [("id", "person")]
        first: dict[int, str] = {}
        for row, code in zip(rows.tolist(), people[rows].tolist(), strict=True):
            person = f"at several sites, number {-code}" if code < 0 else first.setdefault(code, ids[row])
            listed.append((csv_text(ids[row]), csv_text(person)))
        write_file(folder / _LISTING, csv_bytes(listed), durable=False)
