"""Writing the shareable report and the restricted one, and their exports, beside the results."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

from federated.analyses import analysis_of
from federated.analyses.training import meaningful
from federated.errors import InputError
from federated.report.model import report_of
from federated.results import comparison as comparisons
from federated.results import folder as results
from federated.results.fields import PARTS, Results, Stored, is_restricted
from federated.results.folder import RESTRICTED
from federated.results.sharing import each_model, models_of, shareable
from federated.storage.files import WriteError, private_folder, write_file

if TYPE_CHECKING:
    from federated.report.page.gallery import Gallery

PAGE = "report.html"
_OF_SCORES = (
    "estimates",
    "permutations",
    "sites",
    "roc",
    "calibration",
    "search",
    "convergence",
    "models",
    "models_roc",
)
_OF_FEATURES = ("networks", "support", "brain", "models_support")
_OF_STATISTICS = ("effects", "significant", "network_effects", "strongest", "forest")
_EXPORTS = (
    *(
        f"{figure}.{kind}"
        for figure in (*_OF_SCORES, *_OF_FEATURES, *_OF_STATISTICS)
        for kind in ("svg", "png")
    ),
    *(f"{table}.csv" for table in ("networks", "edges", "features", "flow", "table1", "sites")),
    *(f"{part}.{kind}" for part in ("brain", "largest") for kind in ("node", "edge")),
    "model.npz",
)

_log = logging.getLogger("federated.report")


def draw_safely(stored: Stored, out: Path) -> Path | None:
    """The pages of results that have just been written. They are safe, so no failure here is the study's."""
    path = out / PAGE
    try:
        for folder in (out, out / RESTRICTED):
            (folder / PAGE).unlink(missing_ok=True)  # an earlier model's page must not pass for this one's
        for content, page, gallery in _pages(stored):
            is_shared = not is_restricted(content)
            if not is_shared and "models" not in stored and analysis_of(stored).exports_at_once:
                _save(content, page, dict(_exports(content, gallery)), out, "")
            else:
                write_file(_folder_for(content, out) / PAGE, page, durable=False, shareable=is_shared)
    except Exception as error:
        cause = str(error) if isinstance(error, OSError) else repr(error)
        _log.warning("The results are saved, but a report is not (%s). Try `federated report`.", cause)
        return None
    return path


def write_report(stored: str | Path | Results, out: str | Path | None = None) -> list[Path]:
    """Do what `federated report` does, and return the files written, with the shareable page first.

    `stored` is the folder of a fit or a comparison, or a results file in it. By default `out` is that folder.
    The restricted page and exports go into its restricted/, if the restricted results can be read.

    It may also be a search's `results_`, which are first saved in `out`, as a fit's are.
    """
    if isinstance(stored, dict):
        stored = _saved(stored, out)
    source, found = _read(Path(stored).expanduser())
    is_latest = source.name in (results.FILE, comparisons.FILE)
    suffix = "" if is_latest else f"-{source.stem.removeprefix('results-')}"
    folder = results.output_folder(source, found) if out is None else Path(out).expanduser()
    try:
        made = [
            (content, page, dict(_exports(content, gallery)))
            for content, page, gallery in _pages(_whole(found, source))
        ]
    except results.DAMAGE as error:
        raise InputError(
            f"The results in {source} are damaged ({error!r:.200}). Restore them, or fit the study again."
        ) from error
    if found["format"] == 1:
        newest = comparisons.FORMAT if "models" in found else results.FORMAT
        shared, _, files = made[0]
        files[source.name] = results.as_json(shared | {"format": newest})
        copy = folder / f"export{suffix}" / source.name
        logging.getLogger("federated").warning(
            "%s is from an earlier release, and is not safe to share. Share %s instead.", source, copy
        )
    try:
        return [path for each in made for path in _save(*each, folder, suffix)]
    except OSError as error:
        remedy = WriteError(error.errno, error.strerror).remedy
        raise InputError(f"The report cannot be written to {folder}: {error.strerror}. {remedy}") from None


def _saved(found: Results, out: str | Path | None) -> Path:
    if out is None:
        raise InputError("Results that are not in a folder need one. Give it as `out`.")
    if "format" in found or "version" not in found:
        raise InputError(
            "These are not a search's `results_` of this release. Give a study's folder, or fit again."
        )
    # The estimators keep no minimum count, so a site's curve would have a step for each subject.
    whole: Stored = deepcopy(found)
    for holder in (whole, *whole["sites"]):
        for scores in filter(None, map(holder.get, PARTS)):
            scores |= {"roc": None} | ({} if holder is whole else {"within_site_roc": None})
    folder = Path(out).expanduser()
    results.prepare(folder, with_sites=False)
    results.write(whole | {"unused_sites": {}}, folder)
    return folder


def _read(source: Path) -> tuple[Path, Stored]:
    """Of a folder that holds both a fit and a comparison, the later."""
    paths = [source / name for name in (results.FILE, comparisons.FILE)] if source.is_dir() else [source]
    found = [
        (path, comparisons.read(path) if path.name == comparisons.FILE else results.read(path))
        for path in [path for path in paths if path.exists()] or paths[:1]
    ]
    return max(found, key=lambda each: max(_model_ids(each[1])))


def _model_ids(stored: Stored) -> list[str]:
    return [each["model"]["id"] for each in models_of(stored)]


def _whole(stored: Stored, path: Path) -> Stored:
    """The restricted form of the results at `path`, or else those themselves."""
    if stored["format"] == 1:  # which held figures that mean nothing
        return each_model(stored, meaningful)
    if "models" not in stored:
        return results.read_restricted(stored, path) or stored
    with suppress(InputError, OSError):
        if _model_ids(found := comparisons.read(path.parent / RESTRICTED / path.name)) == _model_ids(stored):
            return found
    return stored


def shareable_page(stored: Stored) -> bytes:
    return next(_pages(stored))[1]


def _pages(stored: Stored) -> Iterator[tuple[Stored, bytes, "Gallery"]]:
    """The shareable page and then, if the results are restricted, theirs. Each comes with its content."""
    # These bring matplotlib, which a study should neither wait for nor fail by.
    from federated.report.page.gallery import Gallery
    from federated.report.page.pages import comparison_page, study_page

    draw = comparison_page if "models" in stored else study_page
    shared, gallery = shareable(stored), Gallery()
    yield shared, draw(shared, gallery), gallery
    if is_restricted(stored) and ("models" in stored or report_of(stored).has_restricted_page):
        # Where sharing has changed no score, only the figures of the features are new.
        is_same = all(not model.get("rounded", True) for model in models_of(shared))
        gallery = Gallery(
            {
                name: own
                for name, own in gallery.figures.items()
                if is_same and name.split("-")[-1] in _OF_SCORES
            }
        )
        yield stored, draw(stored, gallery), gallery


def _exports(stored: Stored, gallery: "Gallery") -> Iterator[tuple[str, bytes]]:
    from federated.report.page.pages import featured

    yield from gallery.files()
    yield from report_of(featured(stored) if "models" in stored else stored).exports()


def _folder_for(content: Stored, out: Path) -> Path:
    return private_folder(out / RESTRICTED) if is_restricted(content) else out


def _save(content: Stored, page: bytes, files: dict[str, bytes], out: Path, suffix: str) -> list[Path]:
    out.mkdir(parents=True, exist_ok=True)
    folder = _folder_for(content, out)
    export = folder / f"export{suffix}"
    export.mkdir(0o700 if is_restricted(content) else 0o777, exist_ok=True)
    for name in {*_EXPORTS, *(path.name for path in export.glob("block-*"))} - set(
        files
    ):  # which would be of an earlier model
        (export / name).unlink(missing_ok=True)
    written = {folder / f"report{suffix}.html": page} | {export / name: data for name, data in files.items()}
    for path, data in written.items():  # each can always be made again
        write_file(path, data, durable=False, shareable=not is_restricted(content))
    return list(written)
