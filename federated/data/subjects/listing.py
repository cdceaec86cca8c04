"""The site's own record of who is in, who is out and why."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from federated.data.subjects.table import Subject
from federated.data.tables.cells import csv_text
from federated.storage import make_folder, write_file

LISTING = "cohort.csv"
CLASSES = {1: "case", -1: "control", 0: ""}


def write_listing(folder: Path, subjects: Sequence[Subject], strays: Sequence[Path | str]) -> Path:
    rows = [_row(subject) for subject in subjects]
    for stray in strays:
        name, file = ("", str(stray)) if isinstance(stray, Path) else (stray, "")
        rows.append([name, "", "", "out", "no row in the subject table", "", file])
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["id", "site", "class", "status", "reason", "note", "files"])
    writer.writerows([csv_text(cell) for cell in row] for row in rows)
    make_folder(folder)
    write_file(folder / LISTING, text.getvalue().encode(errors="backslashreplace"), durable=False)
    return folder / LISTING


def _row(subject: Subject) -> list[str]:
    status, files = "out" if subject.reason else "in", "; ".join(map(str, subject.files))
    return [subject.id, subject.site, CLASSES[subject.label], status, subject.reason, subject.note, files]
