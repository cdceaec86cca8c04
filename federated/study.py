"""Run a study file, with every site simulated on this machine."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from federated import __version__, results
from federated.atlas import Atlas, load_atlas
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.plan import PAPER_GRID, Plan, Progress, no_progress
from federated.coordinator.training import train, warn_if_unconverged
from federated.engines.simulated import check_groups, simulated_federation, simulated_secret
from federated.errors import InputError
from federated.maths.model import Model
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.site.policy import Policy
from federated.site.setup import Files, SiteSetup
from federated.site.simulated import check_no_scan_is_shared, split_into_sites


def run_study(
    study: str | Path,
    out: str | Path = "results",
    *,
    engine: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Do what `federated fit` does, and return what it writes to `out`/results.json.

    `engine` overrides the study file's. `progress(stage, done, total)` is called as work is done.
    """
    outcome = fit_study(Path(study), Path(out), engine, progress)
    warn_if_unconverged(outcome)
    return outcome


def fit_study(path: Path, out: Path, engine: str | None, progress: Progress) -> dict[str, Any]:
    """`run_study` for callers that report non-convergence themselves."""
    started, out = time.perf_counter(), out.expanduser().absolute()
    study = read_settings(path, StudySettings)
    atlas, engine = study_atlas(study), engine or study.engine
    try:
        model, plan = model_and_plan(study, atlas)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    names, unused, groups = split_into_sites(study.data, labelled=True)
    check_groups(model, groups)
    setups = [_setup(name, study, atlas, out) for name in names]
    results.prepare(out)
    progress("Reading the sites' data", 0, 1)
    with simulated_federation(setups, engine) as federation:
        cohorts = open_cohorts(federation)
        check_no_scan_is_shared({name: results.site_folder(out, name) for name in names})
        progress("Reading the sites' data", 1, 1)
        opened = time.perf_counter()
        outcome = train(federation, cohorts, replace(model, n_features=cohorts.n_features), plan, progress)
        run = {
            "version": __version__,
            "engine": engine,
            "seed": study.seed,
            "unused_sites": unused,
            "privacy": study.privacy.model_dump(),
            "seconds": {
                "starting": round(opened - started, 2),
                "training": round(time.perf_counter() - opened, 2),
            },
            "traffic": asdict(federation.traffic),
        }
        return results.write(run | outcome, out)


def study_atlas(study: StudySettings) -> Atlas | None:
    return None if study.atlas is None else load_atlas(study.atlas, study.folder, networks=study.networks)


def model_and_plan(study: StudySettings, atlas: Atlas | None) -> tuple[Model, Plan]:
    """Refuses all that can be refused without data. The model's size is the atlas's, until data are read."""
    if study.data.label is None:
        raise InputError("Training needs the diagnosis. Give label, case and control under [data].")
    chosen, validation = study.model, study.validation
    model = Model(
        n_features=atlas.n_regions * (atlas.n_regions - 1) // 2 if atlas else 0,
        penalty=chosen.penalty,
        coupling=chosen.coupling,
        fit_intercept=chosen.fit_intercept,
        solver=chosen.solver,
        centres=atlas.centres if atlas else None,
    )
    plan = Plan(
        lam=tuple(dict.fromkeys(chosen.lam or PAPER_GRID)),
        gamma=tuple(dict.fromkeys(chosen.gamma or PAPER_GRID)),
        folds=validation.folds,
        criterion=validation.criterion,
        nested=validation.nested,
        tol=chosen.tol,
        max_iter=chosen.max_iter,
    )
    plan.check(model)
    return model, plan


def _setup(name: str, study: StudySettings, atlas: Atlas | None, out: Path) -> SiteSetup:
    folder = results.site_folder(out, name)
    return SiteSetup(
        name=name,
        source=Files(study.data, atlas),
        folder=folder,
        log=folder / "site.log",
        policy=Policy(
            study.privacy.min_count,
            study.privacy.site_figures,
            plain_sums=True,
            leave_out=True,
            small_counts=True,
        ),
        secret=simulated_secret(study.seed, name),
    )
