"""Run a study file."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from federated.analyses.gp.coordinator import train_gp
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.coordinator.training import train
from federated.atlas import Atlas
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.errors import SiteError, SitesRestarted
from federated.progress import Progress, no_progress
from federated.report.folder import draw_safely
from federated.results import folder as results
from federated.settings.study import StudySettings
from federated.site.setup import classes_of
from federated.study.convergence import warn_if_unconverged
from federated.study.deployment import deploy
from federated.study.planning import Planned, read_study


def run_study(
    study: str | Path,
    out: str | Path = "results",
    *,
    engine: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Do what `federated fit` does, and return what it writes to `out`/restricted/results.json.

    A study that was interrupted goes on from its checkpoints in `out`.
    `engine` overrides the study file's. `progress(stage, done, total)` is called as work is done.
    """
    outcome = fit_study(Path(study), Path(out), engine, progress)
    warn_if_unconverged(outcome)
    return outcome


def fit_study(path: Path, out: Path, engine: str | None, progress: Progress) -> dict[str, Any]:
    """`run_study` for callers that report non-convergence themselves."""
    started, out = time.perf_counter(), out.expanduser().absolute()
    planned, atlas = read_study(path)
    with deploy(planned.study, atlas, out, engine, progress) as sites:
        sites.check_model(planned.model)
        federation = sites.federation
        journal = Journal(out, study_terms(planned.study, atlas, federation))
        outcome = journal.persist(
            federation, lambda: train_model(federation, sites.open(progress), planned, progress, journal)
        )
        written = results.write(sites.record(started, outcome), out)
        try:
            journal.discard(federation)
        except (SiteError, SitesRestarted) as error:
            log = logging.getLogger("federated")
            log.warning("The results are written, but checkpoints may be left at sites. %s", error)
        draw_safely(written, out)  # while no other study can write there
    return written


def study_terms(study: StudySettings, atlas: Atlas | None, federation: Federation) -> list[Any]:
    """All that decides the fits, but for the sites' data."""
    # Without the defaults, so that a release with more settings finds the same checkpoints.
    terms = study.model_dump(mode="json", include=set(study.terms()) - {"compare"}, exclude_defaults=True)
    centres = None if atlas is None or atlas.centres is None else atlas.centres.round(6).tolist()
    return [terms, centres, federation.names]


def train_model(
    federation: Federation, cohorts: Cohorts, planned: Planned, progress: Progress, journal: Journal
) -> dict[str, Any]:
    study, model, plan = planned
    if isinstance(model, GpModel):
        outcome = train_gp(federation, cohorts, model, plan, progress, journal)
    else:
        fitted = replace(model, n_features=cohorts.n_features)
        outcome = train(federation, cohorts, fitted, plan, progress, journal)
    outcome["cohort"]["classes"] = study.data and classes_of(study.data)  # real sites keep their own
    return {"resumed": {"attempts": journal.attempts, "fits_reused": journal.fits_reused}, **outcome}
