"""From a study file to the models and searches that it asks for. No data are read."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from federated.analyses.gp.coordinator import gp_plan
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.objective.model import Model
from federated.atlas import Atlas, load_atlas
from federated.errors import InputError
from federated.settings.files import read_settings
from federated.settings.gp import GpSettings
from federated.settings.study import StudySettings
from federated.validation.plan import Plan


class Planned(NamedTuple):
    study: StudySettings
    model: Model | GpModel
    plan: Plan


def read_study(path: Path) -> tuple[Planned, Atlas | None]:
    study = read_settings(path, StudySettings)
    atlas = study_atlas(study)
    try:
        return Planned(study, *model_and_plan(study, atlas)), atlas
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def plan_comparison(
    study: StudySettings, atlas: Atlas | None, names: Iterable[str]
) -> tuple[dict[str, Planned], dict[str, str]]:
    """The models that these settings allow, and why they do not allow the others."""
    planned, reasons = {}, {}
    for name in names:
        single = study.for_model(name)
        try:
            planned[name] = Planned(single, *model_and_plan(single, atlas))
        except InputError as error:
            reasons[name] = str(error)
    return planned, reasons


def study_atlas(study: StudySettings) -> Atlas | None:
    return None if study.atlas is None else load_atlas(study.atlas, study.folder, networks=study.networks)


def model_and_plan(study: StudySettings, atlas: Atlas | None) -> tuple[Model | GpModel, Plan]:
    """Refuses all that can be refused without data. The model's size is the atlas's, until data are read."""
    if study.data and study.data.label is None:
        raise InputError("Training needs the diagnosis. Give label, case and control under [data].")
    chosen, preparation = study.model, study.features.preparation(study.data)
    if atlas is not None:  # whose edges are in one unit
        preparation = replace(preparation, rescale=False)
    if chosen.classifier == "gp":
        settings = study.gp or GpSettings()
        gp = GpModel(**settings.model_dump())
        preparation = replace(preparation, rescale=preparation.rescale and gp.follows_the_features)
        return gp, gp_plan(study.validation.folds, preparation)
    model = Model(
        n_features=math.comb(atlas.n_regions, 2) if atlas else 0,
        penalty=chosen.penalty,
        coupling=chosen.coupling,
        fit_intercept=chosen.fit_intercept,
        solver=chosen.solver,
        centres=atlas.centres if atlas else None,
        loss=chosen.loss,
        class_weight=chosen.class_weight,
    )
    plan = Plan.for_model(
        model,
        {"lam": chosen.lam, "gamma": chosen.gamma, "mu": chosen.mu},
        tol=chosen.tol,
        max_iter=chosen.max_iter,
        preparation=preparation,
        **study.validation.model_dump(),
    )
    return model, plan
