"""One reader for each format of file. A new format is a function, and its line in `READERS`."""

from pathlib import Path
from typing import NamedTuple

from federated.settings.data import Axis


class Reader(NamedTuple):
    """`fit`, `check` and `init` know of a format only what this says."""

    # As "module:name", since some import much. Given a path and `variable`, it returns an `Array`.
    function: str
    endings: tuple[str, ...]  # in lower case
    has_ids: bool = False  # so that one file can hold the features of many subjects
    regions_in: Axis | None = None  # of a time series, if the format fixes it


_TEXT = Reader(f"{__name__}.text:read", (".csv", ".tsv", ".txt", ".1d", ".dat", ".netcc"), has_ids=True)
READERS = [
    _TEXT,
    _TEXT._replace(endings=(".netts",), regions_in="rows"),  # AFNI's
    Reader(f"{__name__}.arrays:read_npy", (".npy",)),
    Reader(f"{__name__}.matlab:read", (".mat",)),
    Reader(f"{__name__}.cifti:read", (".nii",)),  # parcellated; `nifti.py` reduces images to their regions
]


def ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def known_reader(path: Path) -> Reader | None:
    return next((reader for reader in READERS if ending(path) in reader.endings), None)


def reader_for(path: Path) -> Reader:
    """A file of any other ending is taken for text."""
    return known_reader(path) or _TEXT
