"""Adapt a saved model to a new site's few labelled subjects. This runs at that site, and needs no other."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from federated.analyses.linear.adaptation import PULL, adapt
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.site.weights import SiteModel
from federated.data.loading import site_names
from federated.errors import InputError
from federated.site.setup import ONLY_SITE, Files
from federated.study.prediction.saved import NO_MEAN_MODEL, cohort_for, features_for, files_for, load_models


def adapt_study(model: str | Path, study: str | Path, out: str | Path, *, pull: float = PULL) -> SiteModel:
    """Do what `federated adapt` does, and return the model that it writes to `out`.

    `model` and `study` are as for `predict_study`. Subjects with a diagnosis are used, unless held out.
    """
    out = Path(out).expanduser()
    if out.suffix != ".npz":
        raise InputError(f"A weights file's name ends in .npz, and {out} does not. Give another name.")
    first = load_models(model)[0]
    mean = first.mean_model() if isinstance(first, SiteModel) else None
    if mean is None:
        raise InputError(f"{model} has no mean model to adapt. {NO_MEAN_MODEL}")
    if (loss := mean.settings.get("loss", "hinge")) not in tuple(LOSSES):
        raise InputError(f"{model} has a loss that this release does not know. Upgrade federated.")
    files = files_for(mean, study)
    site, *others = site_names(files.data) or [ONLY_SITE]
    if others:
        raise InputError(
            f"{study} has {len(others) + 1} sites, and a model is adapted to one. Choose it under [data], "
            f"as in keep = {{ {files.data.site!r} = {site!r} }}."
        )
    own = _harmonised(replace(mean, site=site), files)
    cohort = cohort_for(own, files, site, labelled=True)
    trains = np.ones(len(cohort.ids), dtype=bool) if cohort.held_out is None else ~cohort.held_out
    labels = cohort.labels[trains]
    weights, intercept = adapt(
        features_for(own, cohort, site)[trains],
        labels,
        mean.weights,
        mean.intercept,
        loss=loss,
        class_weight="balanced" if mean.settings.get("thresholds") else mean.settings.get("class_weight"),
        pull=pull,
        scales=mean.transform.scales,
    )
    about = {"pull": pull, "cases": int((labels > 0).sum()), "controls": int((labels < 0).sum())}
    adapted = replace(
        own,
        weights=weights,
        intercept=intercept,
        settings=mean.settings | {"adapted": about},
        mean=np.append(mean.weights, mean.intercept),
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    adapted.write(out)
    return adapted


def _harmonised(model: SiteModel, files: Files) -> SiteModel:
    """ComBat needs no diagnosis, so it learns the site from every scan that `predict` would read."""
    if not model.transform.estimates_site:
        return model
    everyone = cohort_for(model, files, model.site, labelled=False)
    features_for(model, everyone, model.site)  # which refuses too few subjects, or other features
    return replace(model, transform=model.transform.at_site(everyone.rows))
