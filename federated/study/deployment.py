"""Where a study's sites run: simulated on this machine, on a Ray cluster, or in a consortium."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from federated import __version__
from federated.atlas import Atlas
from federated.coordinator.cohorts import Cohorts, open_cohorts
from federated.coordinator.federation import Federation
from federated.data.loading import check_no_scan_is_shared, split_into_sites
from federated.engines.simulated import simulated_federation, simulated_secret
from federated.errors import InputError
from federated.overlap.coordinator import check_overlap
from federated.progress import Progress, no_progress
from federated.results import folder as results
from federated.settings.study import StudySettings
from federated.site.privacy.policy import Policy
from federated.site.setup import Files, SiteSetup
from federated.storage.files import private_folder
from federated.storage.locks import exclusive
from federated.study.held_out_sites import HeldOutSites
from federated.validation.site.shared_people import match_samples

_STARTING = "Starting the sites"


@dataclass
class Deployment:
    """Sites that have started. `groups` and `folders` are known only to the owner of all of them."""

    federation: Federation
    atlas: Atlas | None
    description: dict[str, Any]  # for results.json
    groups: Sequence[tuple[str, str]] = ()  # each subject's group and site
    folders: Mapping[str, Path] = field(default_factory=dict)
    scores: bool = False  # whether anybody is to be scored
    unused: tuple[float | None, ...] = ()  # the targets of the rows at sites that have nobody to use
    held_out_sites: HeldOutSites | None = None
    # In a consortium, whose status shows the progress, and whose sites get the results.
    show: Progress = no_progress
    send_back: Callable[[Any], None] = lambda results: None
    _opened: float | None = None  # when the data had first been read

    def showing(self, progress: Progress) -> Progress:
        def to_both(stage: str, done: int, total: int) -> None:
            self.show(stage, done, total)
            progress(stage, done, total)

        return to_both

    def open(self, progress: Progress) -> Cohorts:
        progress("Reading the sites' data", 0, 1)
        if not self.folders:  # the owner of simulated sites compares their scans itself, below
            check_overlap(self.federation, progress)
        cohorts = replace(open_cohorts(self.federation), unused=self.unused)
        if self.held_out_sites:
            self.held_out_sites.read()
        match_samples(self.folders.values(), self.description["seed"], wanted=self.scores)
        self.check_scans()
        if self.held_out_sites:
            self.held_out_sites.leave_out_trained()
        progress("Reading the sites' data", 1, 1)
        return cohorts

    def check_scans(self) -> None:
        """Once the sites have read their data."""
        check_no_scan_is_shared(self.folders)
        self._opened = self._opened or time.perf_counter()

    def usage(self) -> dict[str, Any]:
        """What has been sent so far."""
        return {"traffic": asdict(self.federation.traffic), "sent": deepcopy(self.federation.sent)}

    def record(self, started: float, outcome: dict[str, Any]) -> dict[str, Any]:
        """`outcome` as it is stored, with how it was run. `started` is a `time.perf_counter`."""
        opened = max(self._opened or started, started)
        seconds = {"starting": opened - started, "training": time.perf_counter() - opened}
        return {
            "version": __version__,
            **self.description,
            "privacy": self.description["privacy"] | {"masked": self.federation.masked},
            **self.usage(),
            "seconds": {part: round(value, 2) for part, value in seconds.items()},
            **outcome,
            "atlas": results.atlas_fields(self.atlas),
        }


@contextmanager
def deploy(
    study: StudySettings,
    atlas: Atlas | None,
    out: Path,
    engine: str | None,
    progress: Progress,
    all_join: bool = False,
) -> Iterator[Deployment]:
    """`engine` overrides that of a simulation, in which a held-out site stays apart unless `all_join`."""
    if study.data:
        progress(_STARTING, 0, 1)
        with _simulate(study, atlas, out, engine or study.engine, all_join) as deployment:
            progress(_STARTING, 1, 1)
            yield deployment
        return
    if engine:
        raise InputError("The engine can be chosen only for simulated sites, and this study's are real.")
    description: dict[str, Any] = {"engine": "ray", "seed": None, "unused_sites": {}, "privacy": {}}
    if study.consortium:
        from federated.consortium.coordinator import consortium_run, propose
        from federated.consortium.digests import spoken

        propose(study, atlas)  # which may refuse, before a folder is made
        with _occupy(out), consortium_run(study, atlas) as run:
            description |= {"engine": "grpc", "study_hash": spoken(run.study_hash)}
            yield Deployment(
                run.federation, atlas, description, show=run.course.progress, send_back=run.send_back
            )
        return
    from federated.engines.ray.cluster import cluster_federation

    with _occupy(out), cluster_federation(study, atlas) as federation:
        yield Deployment(federation, atlas, description)


@contextmanager
def _simulate(
    study: StudySettings, atlas: Atlas | None, out: Path, engine: str, all_join: bool
) -> Iterator[Deployment]:
    data, privacy = study.local_data(), study.privacy
    names, unused, groups, listings, targets, held_out = split_into_sites(data, labelled=True)
    folders = {name: results.site_folder(out, name) for name in names}
    policy = Policy(
        privacy.min_count,
        privacy.site_figures,
        plain_sums=True,
        permuted_sums=True,
        leave_out=True,
        simulated=True,
    )
    setups = [
        SiteSetup(
            name=name,
            source=Files(data, atlas, listings.get(name)),
            folder=folder,
            log=folder / "site.log",
            ledger=folder / "ledger",
            policy=policy,
            secret=simulated_secret(study.seed, name),
        )
        for name, folder in folders.items()
    ]
    if not (training := [setup for setup in setups if setup.name not in held_out]):
        raise InputError("Every usable subject matches `held_out`, so nobody is left to train on.")
    training = setups if all_join else training
    apart = [] if all_join else [setup for setup in setups if setup.name in held_out]
    description = {
        "engine": engine,
        "seed": study.seed,
        "unused_sites": unused,
        "privacy": privacy.model_dump(),
    }
    with _occupy(out), simulated_federation(training, engine, privacy.masked) as federation:
        yield Deployment(
            federation,
            atlas,
            description,
            groups,
            folders,
            bool(study.validation.folds or data.held_out),
            targets,
            HeldOutSites(apart, training) if apart else None,
        )


@contextmanager
def _occupy(out: Path) -> Iterator[None]:
    """Two studies in one folder would overwrite each other's checkpoints and results."""
    results.prepare(out)
    with exclusive(out):
        for folder in (out / "sites", out / "checkpoints"):
            if folder.is_dir():
                private_folder(folder, deep=True)
        yield
