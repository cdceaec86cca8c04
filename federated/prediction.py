"""Apply a saved model to the subjects of a study file. This runs where those subjects' data are."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from federated import results
from federated.atlas import load_atlas
from federated.coordinator.plan import Progress, no_progress
from federated.errors import InputError
from federated.maths.decisions import decisions
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.site.cohort import Cohort
from federated.site.data import load_cohort
from federated.site.setup import Files
from federated.site.simulated import split_into_sites
from federated.site.weights import SiteModel

_SAME_CENTRE = 0.5  # mm; tables of one atlas may be rounded differently


class Prediction(NamedTuple):
    id: str
    site: str
    decision: float
    prediction: str  # "case" when the decision is above 0, or "control"


class Predicted(NamedTuple):
    rows: list[Prediction]
    excluded: Counter[str]  # rows of the subject table that got no prediction, by reason


def predict_study(model: str | Path, study: str | Path, *, progress: Progress = no_progress) -> Predicted:
    """`model` is a results folder, a results file in it, or one site's weights file."""
    models = _load(Path(model).expanduser())
    settings = read_settings(study, StudySettings)
    files = Files(
        settings.data, None if settings.atlas is None else load_atlas(settings.atlas, settings.folder)
    )
    names, unused, _ = split_into_sites(files.data, labelled=False)
    chosen = {name: _model_for(name, models, files) for name in names}
    for saved in chosen.values():
        _check_settings(saved, files, study)
    predicted = Predicted(
        [], Counter({"at no site with usable subjects": sum(unused.values())} if unused else {})
    )
    progress("Predicting, site by site", 0, len(chosen))
    for done, (name, saved) in enumerate(chosen.items(), 1):
        cohort = load_cohort(files.data, files.atlas, name, workspace=None, labelled=False)
        predicted.rows.extend(_predict(saved, cohort, name if files.data.site else saved.site))
        predicted.excluded.update(cohort.excluded)
        progress("Predicting, site by site", done, len(chosen))
    return predicted


def _load(path: Path) -> dict[str, SiteModel]:
    if path.suffix == ".npz":
        paths = [path]
    else:
        found, out = results.read(path), path if path.is_dir() else path.parent
        file_name = SiteModel.file_name(found["model"]["id"])
        paths = [results.site_folder(out, site["name"]) / file_name for site in found["sites"]]
    return {model.site: model for model in map(SiteModel.load, paths)}


def _model_for(name: str, models: dict[str, SiteModel], files: Files) -> SiteModel:
    first, trained = next(iter(models.values())), ", ".join(map(repr, models))
    if first.settings.get("coupling") == "pooled" or (files.data.site is None and len(models) == 1):
        return models.get(name, first)
    if files.data.site is None:
        raise InputError(
            f"The model has different weights for sites {trained}. Name the subjects' site "
            "column as `site` under [data], or give one site's weights file as the model."
        )
    if name not in models:
        raise InputError(
            f"The model has no weights for site {name!r}, only for {trained}. Leave it out with `drop` "
            'under [data], or train with coupling = "pooled", which predicts at any site.'
        )
    return models[name]


def _check_settings(saved: SiteModel, files: Files, study: str | Path) -> None:
    if saved.measure not in (None, files.measure):
        raise InputError(
            f"The model was trained on {saved.measure}, but {study} gives {files.measure}. "
            "Use the kind and connectivity of the study that trained it."
        )
    if saved.centres is not None:
        centres = files.atlas.centres if files.atlas else np.zeros(0)
        if centres.shape != saved.centres.shape or np.abs(centres - saved.centres).max() > _SAME_CENTRE:
            raise InputError(
                f"{study} does not give the atlas that the model was trained with. Give that atlas, with "
                f"its {len(saved.centres)} regions in the same order."
            )


def _predict(saved: SiteModel, cohort: Cohort, site: str) -> Iterator[Prediction]:
    subjects, n_features = cohort.features.shape
    if not subjects:
        return
    if n_features != len(saved.weights):
        raise InputError(
            f"The model has {len(saved.weights):,} features, but the subjects at site {site!r} have "
            f"{n_features:,}. Make their features as the training subjects' were made."
        )
    if saved.names_digest and cohort.names_digest not in ("", saved.names_digest):
        raise InputError(
            f"The files at site {site!r} name or order their regions differently from those that trained the "
            "model. Write them in the same order."
        )
    values = decisions(
        cohort.features, saved.weights[None], np.array([saved.intercept]), np.zeros(subjects, np.intp)
    )
    for subject, value in zip(cohort.ids, values.tolist(), strict=True):
        yield Prediction(subject, site, value, "case" if value > 0 else "control")
