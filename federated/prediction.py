"""Apply a saved model to the subjects of a study file. This runs where those subjects' data are."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from federated import results
from federated.atlas import load_atlas
from federated.coordinator.plan import Progress, no_progress
from federated.errors import InputError
from federated.maths.decisions import decisions
from federated.settings.site import read_study_or_site
from federated.site.cohort import Cohort
from federated.site.data import load_cohort
from federated.site.data.subjects import read_subjects
from federated.site.gp_file import SavedGp
from federated.site.setup import Files
from federated.site.simulated import split_into_sites
from federated.site.weights import SiteModel
from federated.tables.cells import code

NO_MEAN_MODEL = 'For a site that did not train, train a linear model with coupling = "shared" or "pooled".'
_SAME_CENTRE = 0.5  # mm; tables of one atlas may be rounded differently

Saved = SiteModel | SavedGp


class Prediction(NamedTuple):
    id: str
    site: str
    decision: float
    prediction: str  # "case" when the decision is above 0, or "control"


class LogisticPrediction(NamedTuple):
    id: str
    site: str
    decision: float
    prediction: str
    probability: float  # of being a case


class Predicted(NamedTuple):
    rows: list[Prediction | LogisticPrediction]
    excluded: Counter[str]  # rows of the subject table that got no prediction, by reason


def predict_study(model: str | Path, study: str | Path, *, progress: Progress = no_progress) -> Predicted:
    """`model` is a results folder, a results file in it, or a weights file; `study` a study or site file."""
    models = load_models(model)
    files = files_for(models[0], study)
    names, unused, _ = split_into_sites(files.data, labelled=False)
    chosen = {name: _model_for(name, models, files) for name in names}
    predicted = Predicted(
        [], Counter({"at no site with usable subjects": sum(unused.values())} if unused else {})
    )
    progress("Predicting, site by site", 0, len(chosen))
    for done, (name, saved) in enumerate(chosen.items(), 1):
        cohort = load_cohort(files.data, files.atlas, name, workspace=None, labelled=False)
        if saved.transform.estimates_site:
            logging.getLogger("federated").warning(
                "ComBat is estimated from these %d scans. Unless they are a typical mix of cases and "
                "controls, it removes the diagnosis too: use `federated adapt` on such a mix first.",
                len(cohort.ids),
            )
        predicted.rows.extend(_predict(saved, cohort, name if files.data.site else saved.site or name))
        predicted.excluded.update(cohort.excluded)
        progress("Predicting, site by site", done, len(chosen))
    return predicted


def load_models(model: str | Path) -> list[Saved]:
    path = Path(model).expanduser()
    if path.suffix == ".npz":
        return [(SavedGp if SavedGp.is_in(path) else SiteModel).load(path)]
    found, out = results.read(path), path if path.is_dir() else path.parent
    kind = SavedGp if found["model"].get("classifier") == "gp" else SiteModel
    file_name = kind.file_name(found["model"]["id"])
    if found.get("seed") is None:
        raise InputError(
            f"{path} is from real sites, whose models stay with them. Run this at a site, and give the "
            f"{file_name} in its folder."
        )
    return [kind.load(results.site_folder(out, site["name"]) / file_name) for site in found["sites"]]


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
        centres = files.atlas.centres if files.atlas else np.zeros(0)
        if centres.shape != saved.centres.shape or np.abs(centres - saved.centres).max() > _SAME_CENTRE:
            raise InputError(
                f"{study} does not give the atlas that the model was trained with. Give that atlas, with "
                f"its {len(saved.centres)} regions in the same order."
            )
    if saved.transform.needs_covariates:
        read_subjects(files.data, list(files.data.covariates), [])  # which refuses a table that lacks one
    return files


def features_for(saved: Saved, cohort: Cohort, site: str) -> np.ndarray:
    """What the model's weights multiply."""
    width = saved.n_features if isinstance(saved, SavedGp) else len(saved.weights)
    if (n_features := cohort.features.shape[1]) != width:
        raise InputError(
            f"The model has {width:,} features, but the subjects at site {site!r} have "
            f"{n_features:,}. Make their features as the training subjects' were made."
        )
    if saved.names_digest and cohort.names_digest not in ("", saved.names_digest):
        raise InputError(
            f"The files at site {site!r} name or order their regions differently from those that trained the "
            "model. Write them in the same order."
        )
    try:
        return saved.transform.apply(cohort.rows)
    except InputError as error:
        raise InputError(f"At site {site!r}: {error}") from None


def _model_for(name: str, models: list[Saved], files: Files) -> Saved:
    if files.data.site is None and len(models) == 1:
        return models[0]
    if files.data.site and (own := [model for model in models if code(model.site) == code(name)]):
        return own[0]
    trained = ", ".join(repr(model.site) for model in models)
    if isinstance(models[0], SavedGp):
        raise InputError(
            f"A Gaussian process predicts only at the site that trained it, here {trained}. Give subjects of "
            "those sites, with `site` under [data]; or one site's file as the model, and no `site`."
        )
    if mean := models[0].mean_model():
        if models[0].mean is not None or (mean.transform.estimates_site and models[0].site):
            who = f"Site {name!r} is" if files.data.site else "With no `site` column, the subjects are"
            logging.getLogger("federated").warning("%s taken as new, and given the mean model.", who)
        return mean
    if files.data.site is None:
        raise InputError(
            f"The model has different weights for sites {trained}. Name the subjects' site column as `site` "
            f"under [data], or give one site's weights file as the model. {NO_MEAN_MODEL}"
        )
    raise InputError(
        f"The model has no weights for site {name!r}, only for {trained}. Leave it out with `drop` under "
        f"[data]. {NO_MEAN_MODEL}"
    )


def _predict(saved: Saved, cohort: Cohort, site: str) -> Iterator[Prediction | LogisticPrediction]:
    features = features_for(saved, cohort, site)
    if isinstance(saved, SavedGp):
        values, link = saved.posterior.decisions(features), ndtr
    else:
        intercepts, rows = np.array([saved.intercept]), np.zeros(len(features), np.intp)
        values = decisions(features, saved.weights[None], intercepts, rows)
        link = expit if saved.settings.get("loss") == "logistic" else None
    for subject, value in zip(cohort.ids, values.tolist(), strict=True):
        row = Prediction(subject, site, value, "case" if value > 0 else "control")
        yield LogisticPrediction(*row, float(link(value))) if link else row
