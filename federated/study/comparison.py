"""Run the models of a comparison one after another, on sites that start once."""

import logging
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from federated import __version__
from federated.analyses.analysis import Run
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.journal import Journal
from federated.errors import InputError, SiteError, by_reason
from federated.progress import Progress, no_progress
from federated.protocol.comparison_pb2 import ComparisonRequest
from federated.protocol.envelope_pb2 import Request
from federated.report.comparison import export
from federated.report.folder import draw_safely
from federated.report.model import warn_if_unconverged
from federated.results import comparison as stored
from federated.results import folder as results
from federated.results.fields import Comparison, Entry, Results
from federated.settings.study import StudySettings
from federated.study.deployment import Deployment, deploy
from federated.study.planning import Planned, plan_comparison, read_study
from federated.study.running import attempt, outlasting_leavers, study_terms

_log = logging.getLogger("federated")


def compare_study(
    study: str | Path,
    out: str | Path = "comparison",
    *,
    models: str | Iterable[str] | None = None,
    engine: str | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    """Do what `federated compare` does, and return what it writes to `out`/restricted/comparison.json.

    Models and fits that `out` holds already are reused, if their settings and data are unchanged.
    `models` and `engine` override the study file's. Each stage of `progress` ends with its model's name.
    """
    choices = [models] if isinstance(models, str) else models
    comparison = compare_models(Path(study), Path(out), choices, engine, progress)
    for found in stored.finished(comparison).values():
        warn_if_unconverged(found)
    return comparison


@outlasting_leavers
def compare_models(
    path: Path, out: Path, choices: Iterable[str] | None, engine: str | None, progress: Progress
) -> Comparison:
    """`compare_study` for callers that report non-convergence themselves."""
    started, out = time.perf_counter(), out.expanduser().absolute()
    (study, _), atlas = read_study(path)
    names = _names(path, study, choices)
    planned, reasons = plan_comparison(study, atlas, names)
    if not planned:
        raise _nothing_ran(reasons)
    with deploy(study, atlas, out, engine, progress) as sites:
        run = _Run(sites, out, sites.showing(progress))
        entries = Journal().persist(sites.federation, lambda: run.attempt(planned))
        entries |= {name: _entry(name, reason=reason) for name, reason in reasons.items()}
        if not any(entry["results"] for entry in entries.values()):
            raise _nothing_ran({name: str(entries[name]["reason"]) for name in names})
        comparison = stored.write(sites.record(started, {"models": [entries[name] for name in names]}), out)
        sites.send_back(comparison)
        export.write(comparison, out)
        draw_safely(comparison, out)
    return comparison


def _names(path: Path, study: StudySettings, choices: Iterable[str] | None) -> list[str]:
    if study.analysis:
        raise InputError(f"{path} has an [analysis], and only models can be compared. Use `federated fit`.")
    if not (names := study.compared(choices)):
        raise InputError("No model is chosen. Name at least one, or leave the choice out to run them all.")
    if study.consortium:
        if study.compare is None:
            raise InputError(
                f"{path} proposes one model, and sites run only what they approve. Add a line [compare] at "
                "its end, then propose it and have every site approve it."
            )
        if unapproved := [name for name in names if name not in study.compared()]:
            raise InputError(
                f"{path} does not propose {', '.join(unapproved)}. Add that to models under [compare], then "
                "propose the file and have every site approve it."
            )
    return names


def _nothing_ran(reasons: dict[str, str]) -> InputError:
    return InputError("\n".join(["No model could run.", *by_reason(reasons)]))


def _entry(
    name: str, found: Results | None = None, *, reused: bool = False, reason: str | None = None
) -> Entry:
    return {"name": name, "reused": reused, "reason": reason, "results": found}


@dataclass(frozen=True)
class _Run:
    sites: Deployment
    out: Path
    progress: Progress
    fitted: set[str] = field(default_factory=set)  # by this run, in any attempt

    def attempt(self, planned: dict[str, Planned]) -> dict[str, Entry]:
        """A site that restarts may come back with other data, so each attempt checks every model again."""
        cohorts = self.sites.open(self.progress)
        journals = {name: self._journal(each.study, cohorts) for name, each in planned.items()}
        entries = {
            name: _entry(name, found, reused=name not in self.fitted)
            for name, journal in journals.items()
            if (found := self._finished(name, journal))
        }
        # The slow penalties come last, so that an interruption leaves the most models finished.
        remaining = [name for name in planned if name not in entries]
        remaining.sort(key=lambda name: not PENALTIES[planned[name].study.model.penalty].smooth)
        for number, name in enumerate(remaining, 1):
            progress = partial(self._follow, f"{number} of {len(remaining)}: {name}")
            try:
                entries[name] = _entry(
                    name, self._fit(name, planned[name], cohorts, journals[name], progress)
                )
            except (InputError, SiteError) as error:
                if isinstance(error, SiteError) and not error.is_input_error:
                    raise
                # If a site refuses even this, as after withdrawing its approval, the model is not the cause.
                self._ask(holds=journals[name].model_id)
                journals[name].discard(self.sites.federation)
                entries[name] = _entry(name, reason=str(error))
                _log.warning("%s cannot run, and the reason will be under the table.", name)
        return entries

    def _follow(self, model: str, stage: str, done: int, total: int) -> None:
        self.progress(f"{stage}, {model}", done, total)

    def _journal(self, study: StudySettings, cohorts: Cohorts) -> Journal:
        """Its digest covers all that a model's results hold, but for what only the sites can compare."""
        setting = {name: value for name, value in self.sites.description.items() if name != "engine"}
        terms = study_terms(study, self.sites.atlas, self.sites.federation)
        return Journal(self.out, [*terms, setting, asdict(cohorts)])

    def _finished(self, name: str, journal: Journal) -> Results | None:
        found = stored.read_model(self.out, name)
        # Another release may have other default grids.
        if not found or (found.get("version"), found.get("settings_digest")) != (__version__, journal.study):
            return None
        (holders,) = self._ask(holds=found["model"]["id"])
        if holders.item() < self.sites.federation.n_sites:
            return None
        journal.discard(self.sites.federation)  # which an interruption may have come just before
        return found

    def _fit(
        self, name: str, planned: Planned, cohorts: Cohorts, journal: Journal, progress: Progress
    ) -> Results:
        federation, started = self.sites.federation, time.perf_counter()
        before = self.sites.usage()
        self._ask(begin=name)
        journal.count_attempt()
        outcome = attempt(
            planned,
            Run(federation, journal, progress, lambda: cohorts, self.sites.groups),
            self.sites.held_out_sites,
        )
        self._ask(keep=journal.model_id)
        own = _since(before, self.sites.usage()) | {"settings_digest": journal.study}
        written = results.write(self.sites.record(started, own | outcome), self.out, stored.model_file(name))
        self.fitted.add(name)
        journal.discard(federation)
        return written

    def _ask(self, **kind: str) -> list[Any]:
        return self.sites.federation.total(Request(comparison=ComparisonRequest(**kind)))


def _since(before: Any, now: Any) -> Any:
    """The growth of each count, in dicts and lists of counts."""
    if isinstance(now, dict):
        return {
            key: _since(before[key], n) if key in before else n
            for key, n in now.items()
            if n != before.get(key)
        }
    return list(map(_since, before, now)) if isinstance(now, list) else now - before
