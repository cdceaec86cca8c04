"""Apply a saved model to the subjects of a study file."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from federated.analyses.gp.saved import SavedGp
from federated.analyses.linear.kernels.decisions import decisions
from federated.data.cohort import Cohort
from federated.data.fingerprints import feature_fingerprints
from federated.data.simulated import split_into_sites
from federated.data.subjects.roster import draw_up
from federated.data.tables.cells import code
from federated.errors import InputError
from federated.progress import Progress, no_progress
from federated.site.setup import Files
from federated.study.prediction.saved import (
    NO_MEAN_MODEL,
    Saved,
    cohort_for,
    features_for,
    files_for,
    load_models,
    training_scans,
)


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
    predicted, trained, n_trained = Predicted([], Counter()), training_scans(model), 0
    if unused:
        rows = draw_up(files.data, labelled=False).subjects
        predicted.excluded.update(subject.reason for subject in rows if subject.site in unused)
    progress("Predicting, site by site", 0, len(chosen))
    for done, (name, saved) in enumerate(chosen.items(), 1):
        cohort = cohort_for(saved, files, name, labelled=False)
        if saved.transform.estimates_site:
            logging.getLogger("federated").warning(
                "ComBat is estimated from these %d scans. Unless they are a typical mix of cases and "
                "controls, it removes the diagnosis too: use `federated adapt` on such a mix first.",
                len(cohort.ids),
            )
        predicted.rows.extend(_predict(saved, cohort, name if files.data.site else saved.site or name))
        predicted.excluded.update(cohort.excluded)
        n_trained += sum(not trained.isdisjoint(feature_fingerprints(row)) for row in cohort.features)
        progress("Predicting, site by site", done, len(chosen))
    if n_trained:
        logging.getLogger("federated").warning(
            "%s of these %s subjects trained the model, so their predictions say nothing of its accuracy.",
            f"{n_trained:,}",
            f"{len(predicted.rows):,}",
        )
    return predicted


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
        values = saved.posterior.decisions(features)
        values, chances = values - saved.settings.get("threshold", 0.0), ndtr(values)
    else:
        intercepts, rows = np.array([saved.intercept]), np.zeros(len(features), np.intp)
        values = decisions(features, saved.weights[None], intercepts, rows)
        chances = expit(saved.link.log_odds(values)) if saved.settings.get("loss") == "logistic" else None
    for at, (subject, value) in enumerate(zip(cohort.ids, values.tolist(), strict=True)):
        row = Prediction(subject, site, value, "case" if value > 0 else "control")
        yield row if chances is None else LogisticPrediction(*row, float(chances[at]))
