"""Run a study file."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from federated import __version__, results
from federated.atlas import Atlas, load_atlas
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.gp import gp_plan, train_gp
from federated.coordinator.journal import Journal
from federated.coordinator.plan import Plan, Progress, no_progress
from federated.coordinator.training import train, warn_if_unconverged
from federated.deployment import deploy
from federated.errors import InputError
from federated.maths.gp.model import GpModel
from federated.maths.model import Model
from federated.settings.files import read_settings
from federated.settings.gp import GpSettings
from federated.settings.study import StudySettings


def run_study(
    study: str | Path,
    out: str | Path = "results",
    *,
    engine: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Do what `federated fit` does, and return what it writes to `out`/results.json.

    A study that was interrupted goes on from its checkpoints in `out`.
    `engine` overrides the study file's. `progress(stage, done, total)` is called as work is done.
    """
    outcome = fit_study(Path(study), Path(out), engine, progress)
    warn_if_unconverged(outcome)
    return outcome


def fit_study(path: Path, out: Path, engine: str | None, progress: Progress) -> dict[str, Any]:
    """`run_study` for callers that report non-convergence themselves."""
    started, out = time.perf_counter(), out.expanduser().absolute()
    study = read_settings(path, StudySettings)
    atlas = study_atlas(study)
    try:
        model, plan = model_and_plan(study, atlas)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    with deploy(study, atlas, model, out, engine) as sites:
        federation, centres = sites.federation, None if atlas is None else atlas.centres.round(6).tolist()
        # Without the defaults, so that a release with more settings finds the same checkpoints.
        terms = study.model_dump(mode="json", include=set(study.terms()), exclude_defaults=True)
        journal = Journal(out, [terms, centres, federation.names])
        opened: list[float] = []  # when, in each attempt

        def attempt() -> dict[str, Any]:
            progress("Reading the sites' data", 0, 1)
            cohorts = open_cohorts(federation)
            sites.check_cohorts()
            progress("Reading the sites' data", 1, 1)
            opened.append(time.perf_counter())
            if isinstance(model, GpModel):
                outcome = train_gp(federation, cohorts, model, plan, progress, journal)
            else:
                fitted = replace(model, n_features=cohorts.n_features)
                outcome = train(federation, cohorts, fitted, plan, progress, journal)
            seconds = {"starting": opened[0] - started, "training": time.perf_counter() - opened[0]}
            return {"seconds": {part: round(value, 2) for part, value in seconds.items()}, **outcome}

        outcome = journal.persist(federation, attempt)
        run = {
            "version": __version__,
            **sites.description,
            "traffic": asdict(federation.traffic),
            "sent": federation.sent,
            "resumed": {"attempts": journal.attempts, "fits_reused": journal.fits_reused},
        }
        written = results.write(run | outcome | {"atlas": results.atlas_fields(atlas)}, out)
        journal.discard(federation)
        return written


def study_atlas(study: StudySettings) -> Atlas | None:
    return None if study.atlas is None else load_atlas(study.atlas, study.folder, networks=study.networks)


def model_and_plan(study: StudySettings, atlas: Atlas | None) -> tuple[Model | GpModel, Plan]:
    """Refuses all that can be refused without data. The model's size is the atlas's, until data are read."""
    if study.data and study.data.label is None:
        raise InputError("Training needs the diagnosis. Give label, case and control under [data].")
    chosen, preparation = study.model, study.features.preparation(study.data)
    if chosen.classifier == "gp":
        settings = study.gp or GpSettings()
        return GpModel(**settings.model_dump()), gp_plan(study.validation.folds, preparation)
    model = Model(
        n_features=atlas.n_regions * (atlas.n_regions - 1) // 2 if atlas else 0,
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
