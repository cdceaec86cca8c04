"""Writing a report, and its exports, beside the results."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from federated import results
from federated.comparison import stored as comparisons
from federated.errors import InputError
from federated.report import exports
from federated.report.support import Support
from federated.report.wording import Results, is_gp
from federated.storage import atomic_write

if TYPE_CHECKING:
    from federated.report.page.gallery import Gallery

PAGE = "report.html"
_FIGURES = ("estimates", "permutations", "sites", "roc", "search", "convergence", "support", "brain")
_FIGURES_OF_MODELS = ("models", "models_roc", "models_support")
_EXPORTS = (
    *(f"{figure}.{kind}" for figure in (*_FIGURES, *_FIGURES_OF_MODELS) for kind in ("svg", "png")),
    *("edges.csv", "features.csv", "brain.node", "brain.edge", "largest.node", "largest.edge"),
)

_log = logging.getLogger("federated.report")


def draw_safely(stored: Results, out: Path) -> Path | None:
    """The page of results that have just been written. They are safe, so no failure here is the study's."""
    path = out / PAGE
    try:
        path.unlink(missing_ok=True)  # an earlier model's page must not pass for this one's
        _save(path, _page(stored)[0])
    except Exception as error:
        _log.warning("The results are saved, but %s is not (%r). Try `federated report`.", path, error)
        return None
    return path


def write_report(stored: str | Path, out: str | Path | None = None) -> list[Path]:
    """Do what `federated report` does, and return the files written, with the page first.

    `stored` is the folder of a fit or a comparison, or a results file in it. By default `out` is that folder.
    """
    source = Path(stored).expanduser()
    content = _read(source)
    is_whole = source.is_dir() or source.name in (results.FILE, comparisons.FILE)
    suffix = "" if is_whole else f"-{source.stem.removeprefix('results-')}"
    folder = Path(out).expanduser() if out is not None else source if source.is_dir() else source.parent
    try:
        page, gallery, shown = _page(content)
        files = dict(_exports(shown, gallery))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The results in {source} are damaged ({error!r:.200}). Restore them, or fit the study again."
        ) from error
    export = folder / f"export{suffix}"
    written = {folder / f"report{suffix}.html": page} | {export / name: data for name, data in files.items()}
    try:
        export.mkdir(parents=True, exist_ok=True)
        for name in set(_EXPORTS) - set(files):  # which would be of an earlier model
            (export / name).unlink(missing_ok=True)
        for path, data in written.items():
            _save(path, data)
    except OSError as error:
        raise InputError(
            f"The report cannot be written to {folder}: {error.strerror}. Choose another folder with --out."
        ) from None
    return list(written)


def _read(source: Path) -> Results:
    """Of a folder that holds both a fit and a comparison, the later."""
    paths = [source / name for name in (results.FILE, comparisons.FILE)] if source.is_dir() else [source]
    found = [
        comparisons.read(path) if path.name == comparisons.FILE else results.read(path)
        for path in [path for path in paths if path.exists()] or paths[:1]
    ]

    def began(stored: Results) -> str:
        models = comparisons.finished(stored).values() if "models" in stored else [stored]
        return max(each["model"]["id"] for each in models)

    return max(found, key=began) if len(found) > 1 else found[0]


def _page(stored: Results) -> tuple[bytes, "Gallery", Results]:
    """With its figures, and the results of the model whose edges it shows."""
    # These bring matplotlib, which a study should neither wait for nor fail by.
    from federated.report.page.comparison import comparison_page, featured
    from federated.report.page.fit import fit_page
    from federated.report.page.gallery import Gallery

    gallery = Gallery()
    if "models" in stored:
        return comparison_page(stored, gallery), gallery, featured(stored)
    return fit_page(stored, gallery), gallery, stored


def _exports(stored: Results, gallery: "Gallery") -> Iterator[tuple[str, bytes]]:
    yield from gallery.files()
    if not is_gp(stored):
        support = Support.of(stored)
        yield f"{support.noun}s.csv", exports.edge_table(support)
        if support.regions and support.regions.centres is not None:
            parts = {"brain": support} | ({"largest": part} if (part := support.pictured()).part_of else {})
            for name, edges in parts.items():
                yield f"{name}.node", exports.brainnet_nodes(edges, support.regions)
                yield f"{name}.edge", exports.brainnet_edges(edges, support.regions)


def _save(path: Path, content: bytes) -> None:
    with atomic_write(path, durable=False) as file:  # it can always be made again
        file.write(content)
