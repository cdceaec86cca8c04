"""Run a study file."""

import logging
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from federated.analyses import package_of
from federated.analyses.analysis import Run
from federated.atlas import Atlas
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.errors import SiteError, SitesLeft, SitesRestarted
from federated.progress import Progress, no_progress
from federated.report.folder import draw_safely
from federated.report.model import warn_if_unconverged
from federated.results import folder as results
from federated.settings.study import StudySettings
from federated.site.setup import classes_of
from federated.study.deployment import deploy
from federated.study.held_out_sites import HeldOutSites
from federated.study.planning import Planned, check_held_out_sites, read_study

Arguments = ParamSpec("Arguments")
Written = TypeVar("Written")


def outlasting_leavers(run: Callable[Arguments, Written]) -> Callable[Arguments, Written]:
    """Starts again without the sites that a consortium revokes meanwhile, once the others agree."""

    @wraps(run)
    def until_finished(*args: Arguments.args, **options: Arguments.kwargs) -> Written:
        while True:
            try:
                return run(*args, **options)
            except SitesLeft as left:
                logging.getLogger("federated").warning(
                    "The study starts again without %s, once every other site has named them in `federated "
                    "site drop`.",
                    ", ".join(left.causes),
                )

    return until_finished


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
    outcome = run_planned(*read_study(Path(study)), Path(out), engine, progress)
    warn_if_unconverged(outcome)
    return outcome


@outlasting_leavers
def run_planned(
    planned: Planned, atlas: Atlas | None, out: Path, engine: str | None, progress: Progress
) -> dict[str, Any]:
    """`run_study` for callers that report non-convergence themselves."""
    started, out = time.perf_counter(), out.expanduser().absolute()
    with deploy(planned.study, atlas, out, engine, progress, planned.analysis.is_private) as sites:
        federation, progress = sites.federation, sites.showing(progress)
        journal = Journal(out, study_terms(planned.study, atlas, federation))
        run = Run(
            federation, journal, progress, lambda: sites.open(progress), sites.groups, sites.check_scans
        )
        outcome = journal.persist(federation, lambda: attempt(planned, run, sites.held_out_sites))
        written = results.write(sites.record(started, outcome), out)
        sites.send_back(written)
        try:
            journal.discard(federation if planned.analysis.operation("forget") else None)
        except (SiteError, SitesRestarted) as error:
            log = logging.getLogger("federated")
            log.warning("The results are written, but checkpoints may be left at sites. %s", error)
        draw_safely(written, out)  # while no other study can write there
    return written


def study_terms(study: StudySettings, atlas: Atlas | None, federation: Federation) -> list[Any]:
    """All that decides the fits, but for the sites' data."""
    # Without the defaults, so that a release with more settings finds the same checkpoints.
    terms = study.model_dump(mode="json", include=set(study.terms()) - {"compare"}, exclude_defaults=True)
    terms |= {"analysis": study.terms()["analysis"]} if study.analysis else {}  # with its package's version
    return [terms, _centres(atlas), federation.names]


def _centres(atlas: Atlas | None) -> list[Any] | None:
    if atlas and atlas.blocks:
        return list(map(_centres, atlas.blocks.values()))
    return None if atlas is None or atlas.centres is None else atlas.centres.round(6).tolist()


def attempt(planned: Planned, run: Run, apart: HeldOutSites | None = None) -> dict[str, Any]:
    """The analysis's part of results.json."""
    (study, analysis), journal = planned, run.journal
    apart = apart if analysis.tests_held_out else None
    if apart:
        check_held_out_sites(analysis, apart.names)
    fields = analysis.fields(run)
    if study.analysis:
        fields = {"analysis": study.analysis_name, "package": package_of(study.analysis_name)} | fields
    if "cohort" in fields:
        fields["cohort"]["classes"] = study.data and classes_of(study.data)  # real sites keep their own
        fields["names"] = study.names()
    if apart:
        about = {"privacy": study.privacy.model_dump(), "names": fields["names"]}
        fields["held_out_sites"] = apart.score(journal.model_id) | about
    return {"resumed": {"attempts": journal.attempts, "fits_reused": journal.fits_reused}, **fields}
