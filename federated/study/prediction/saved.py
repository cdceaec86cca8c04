"""Open a saved model, and check that other subjects have the features that it takes."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from federated.analyses.gp.saved import SavedGp
from federated.analyses.linear.site.weights import SiteModel
from federated.atlas import load_atlas
from federated.data.cohort import Cohort
from federated.data.connectomes import regions
from federated.data.files.finding import one_file_each
from federated.data.fingerprints import read_trained
from federated.data.loading import load_cohort, names
from federated.data.readers.features import with_columns
from federated.data.subjects.table import read_subjects
from federated.errors import InputError
from federated.results import folder as results
from federated.settings.site import read_study_or_site
from federated.site.setup import Files
from federated.text import column_key

NO_MEAN_MODEL = 'For a site that did not train, train a linear model with coupling = "shared" or "pooled".'
_SAME_CENTRE = 0.5  # mm; tables of one atlas may be rounded differently

Saved = SiteModel | SavedGp


def load_models(model: str | Path) -> list[Saved]:
    paths = _model_files(model)
    return [_named((SavedGp if SavedGp.is_in(path) else SiteModel).load(path), path) for path in paths]


def _named(saved: Saved, path: Path) -> Saved:
    """Format 2 does not name the covariates, but the results of the simulation that holds the file do."""
    if saved.transform.coding or not saved.transform.needs_covariates:
        return saved
    with suppress(InputError, IndexError):
        found = results.read(path.absolute().parents[2])
        if path.stem.endswith(found["model"]["id"]) and (listed := found["cohort"].get("covariates")):
            return replace(saved, settings=saved.settings | {"covariates": listed})
    return saved


def training_scans(model: str | Path) -> set[str]:
    """The fingerprints that lie beside the model's files. A file that was handed on has none."""
    return {scan for path in _model_files(model) for scan in read_trained(path)}


def _model_files(model: str | Path) -> list[Path]:
    path = Path(model).expanduser()
    if path.suffix == ".npz":
        return [path]
    found = results.read(path)
    out = results.output_folder(path, found)
    kind = SavedGp if found["model"].get("classifier") == "gp" else SiteModel
    file_name = kind.file_name(found["model"]["id"])
    if found.get("seed") is None:
        raise InputError(
            f"{path} is from real sites, whose models stay with them. Run this at a site, and give the "
            f"{file_name} in its folder."
        )
    return [results.site_folder(out, site["name"]) / file_name for site in found["sites"]]


def files_for(saved: Saved, study: str | Path) -> Files:
    """The subjects of a study or site file, if its settings give the features that the model takes."""
    settings = read_study_or_site(study)
    atlas = None if settings.atlas is None else load_atlas(settings.atlas, settings.folder)
    files = Files(settings.local_data(), atlas)
    if saved.measure not in (None, files.measure):
        raise InputError(
            f"The model was trained on {saved.measure}, but {study} gives {files.measure}. "
            "Use the kind and connectivity of the study that trained it."
        )
    if saved.centres is not None:
        centres = files.atlas.centres if files.atlas and files.atlas.centres is not None else np.zeros(0)
        if centres.shape != saved.centres.shape or np.abs(centres - saved.centres).max() > _SAME_CENTRE:
            raise InputError(
                f"{study} does not give the atlas that the model was trained with. Give that atlas, with "
                f"its {len(saved.centres)} regions in the same order."
            )
    if saved.transform.needs_covariates:
        read_subjects(files.data, list(files.data.covariates), [])  # which refuses a table that lacks one
        own = {column_key(name): name for name in files.data.covariates}
        order = [column_key(name) for name in saved.settings.get("covariates", ())]
        if sorted(order) == sorted(own):
            data = files.data.model_copy(update={"covariates": tuple(own[key] for key in order)})
            files = replace(files, data=data)
    if one_file_each(files.data):
        return files
    if wanted := saved.transform.feature_names:
        return replace(files, data=with_columns(files.data, wanted))
    as_written = with_columns(files.data, ())  # format 2 has no names, and took a repeated column twice
    is_so_wide = len(as_written.columns) == _width(saved)
    return replace(files, data=as_written) if is_so_wide else files


def cohort_for(saved: Saved, files: Files, site: str, *, labelled: bool) -> Cohort:
    """With the columns of tables in the model's order."""
    cohort = load_cohort(files.data, files.atlas, site, workspace=None, labelled=labelled)
    if not ((wanted := saved.transform.feature_names) and cohort.feature_names):
        return cohort
    features = cohort.features.take(names.places(wanted, cohort.feature_names), axis=1)
    return replace(cohort, features=features, feature_names=wanted, names_digest=saved.names_digest)


def _width(saved: Saved) -> int:
    return saved.n_features if isinstance(saved, SavedGp) else len(saved.weights)


def features_for(saved: Saved, cohort: Cohort, site: str) -> np.ndarray:
    """What the model's weights multiply."""
    if (n_features := cohort.features.shape[1]) != (width := _width(saved)):
        raise InputError(
            f"The model has {width:,} features, but the subjects at site {site!r} have "
            f"{n_features:,}. Make their features as the training subjects' were made."
        )
    digests = cohort.names_digest, regions.digest([names.as_written(name) for name in cohort.feature_names])
    if saved.names_digest and cohort.names_digest and saved.names_digest not in digests:
        raise InputError(
            f"The files at site {site!r} name or order their regions differently from those that trained the "
            "model. Write them in the same order."
        )
    try:
        if saved.measure == "features":
            saved.transform.check_units(cohort.features, cohort.feature_names)
        features = saved.transform.apply(cohort.rows)
    except InputError as error:
        raise InputError(f"At site {site!r}: {error}") from None
    for name, count in saved.transform.unseen_categories(cohort.rows).items():
        logging.getLogger("federated").warning(
            "At site %r, %d subjects have a '%s' that the model does not know, which counts as missing.",
            *(site, count, name),
        )
    return features
