"""Where a study's sites run: simulated on this machine, on a Ray cluster, or in a consortium."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from federated import results
from federated.atlas import Atlas
from federated.coordinator.federation import Federation
from federated.engines.simulated import check_groups, simulated_federation, simulated_secret
from federated.errors import InputError
from federated.maths.gp.model import GpModel
from federated.maths.model import Model
from federated.settings.study import StudySettings
from federated.site.policy import Policy
from federated.site.setup import Files, SiteSetup
from federated.site.simulated import check_no_scan_is_shared, split_into_sites


@dataclass(frozen=True)
class Deployment:
    federation: Federation
    description: dict[str, Any]  # for results.json
    check_cohorts: Callable[[], None] = lambda: None  # once they are read; needs the owner of all sites


@contextmanager
def deploy(
    study: StudySettings, atlas: Atlas | None, model: Model | GpModel, out: Path, engine: str | None
) -> Iterator[Deployment]:
    """`engine` overrides that of a simulation."""
    if study.data:
        with _simulate(study, atlas, model, out, engine or study.engine) as deployment:
            yield deployment
        return
    if engine:
        raise InputError("The engine can be chosen only for simulated sites, and this study's are real.")
    if study.consortium:
        from federated.consortium.coordinator import consortium_federation as connect
    else:
        from federated.engines.ray.cluster import cluster_federation as connect
    results.prepare(out)
    with connect(study, atlas) as federation:
        description: dict[str, Any] = {
            "engine": "grpc" if study.consortium else "ray",
            "seed": None,
            "unused_sites": {},
        }
        yield Deployment(federation, description | {"privacy": {"masked": federation.masked}})


@contextmanager
def _simulate(
    study: StudySettings, atlas: Atlas | None, model: Model | GpModel, out: Path, engine: str
) -> Iterator[Deployment]:
    data, privacy = study.local_data(), study.privacy
    names, unused, groups = split_into_sites(data, labelled=True)
    if isinstance(model, Model):
        check_groups(model, groups)
    folders = {name: results.site_folder(out, name) for name in names}
    policy = Policy(privacy.min_count, privacy.site_figures, plain_sums=True, leave_out=True, simulated=True)
    setups = [
        SiteSetup(
            name=name,
            source=Files(data, atlas),
            folder=folder,
            log=folder / "site.log",
            policy=policy,
            secret=simulated_secret(study.seed, name),
        )
        for name, folder in folders.items()
    ]
    results.prepare(out)
    description = {
        "engine": engine,
        "seed": study.seed,
        "unused_sites": unused,
        "privacy": privacy.model_dump(),
    }
    with simulated_federation(setups, engine, privacy.masked) as federation:
        yield Deployment(federation, description, lambda: check_no_scan_is_shared(folders))
