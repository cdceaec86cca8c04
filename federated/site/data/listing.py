"""The site's own record of who is in, who is out and why."""

import csv
from collections.abc import Sequence
from pathlib import Path

from federated.site.data.faults import fault
from federated.site.data.subjects import Subject
from federated.tables.cells import csv_text

LISTING = "cohort.csv"
CLASSES = {1: "case", -1: "control", 0: ""}


def write_listing(folder: Path, subjects: Sequence[Subject], strays: Sequence[Path | str]) -> Path:
    rows = [_row(subject) for subject in subjects]
    rows += [["", "", "", "out", "no row in the subject table", "", str(stray)] for stray in strays]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LISTING).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "site", "class", "status", "reason", "note", "files"])
            writer.writerows([csv_text(cell) for cell in row] for row in rows)
    except OSError as error:
        raise fault(
            folder, "The output folder cannot be written. Choose another.", f"{error.strerror}."
        ) from None
    return folder / LISTING


def _row(subject: Subject) -> list[str]:
    status, files = "out" if subject.reason else "in", "; ".join(map(str, subject.files))
    return [subject.id, subject.site, CLASSES[subject.label], status, subject.reason, subject.note, files]
