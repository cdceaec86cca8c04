"""What a consortium's site keeps of a finished study, in the folder of its approval.

results/ (or comparison/) is laid out as the coordinator's is: the study's shareable results and page, and in
restricted/ the site's own.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from federated.results.fields import Stored
from federated.storage.files import private_folder, write_file
from federated.storage.formats import open_record

FORMAT = 1


class OwnWeights(TypedDict):
    """The largest weights of one block of features, for one class. Both names may be empty."""

    block: str
    of_class: str
    features: int
    measure: str
    atlas: dict[str, Any] | None
    names: list[str]  # of all the features, if they are a table's columns
    nonzero: int
    largest: list[int]
    values: list[float]
    per_deviation: bool


class Returned(NamedTuple):
    """The files of a fit, or those of a comparison."""

    folder: Path

    @classmethod
    def of(cls, study_folder: Path, *, is_comparison: bool) -> "Returned":
        return cls(study_folder / ("comparison" if is_comparison else "results"))

    @property
    def is_comparison(self) -> bool:
        return self.folder.name == "comparison"

    @property
    def results(self) -> Path:
        return self.folder / f"{self.folder.name}.json"

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    @property
    def own_page(self) -> Path:
        return self.folder / "restricted" / "site.html"

    def pointers(self) -> Iterator[str]:
        """To the pages that have been drawn."""
        if self.page.exists():
            yield f"The study's report, which may be shared: {self.page}"
        if self.own_page.exists():
            yield f"This site's own page, which is restricted: {self.own_page}"

    def own_file(self, model: str) -> Path:
        return self.own_page.with_name(f"site-{model}.json")

    def own_files(self) -> dict[str, Path]:
        paths = sorted(self.own_page.parent.glob("site-*.json"))
        return {path.stem.removeprefix("site-"): path for path in paths}


def returned_to(study_folder: Path) -> list[Returned]:
    both = (Returned.of(study_folder, is_comparison=each) for each in (False, True))
    return [each for each in both if each.folder.is_dir()]


def write_own(own: Stored, study_folder: Path, compared_as: str | None) -> None:
    from federated.results.folder import as_json  # which brings NumPy, and a status must be quick

    files = Returned.of(study_folder, is_comparison=compared_as is not None)
    for folder in (files.folder, files.own_page.parent):
        private_folder(folder)
    write_file(files.own_file(compared_as or "results"), as_json({"format": FORMAT, **own}))


def read_own(path: Path) -> Stored:
    remedy = "Move it away. The next run of the study writes it again."
    with open_record(path, FORMAT, 1 << 28, "a site's own results", remedy) as own:
        return own
