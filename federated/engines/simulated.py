"""Sites that all belong to the caller, on this machine."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.engines.ray.engine import ray_engine
from federated.errors import InputError, SiteError
from federated.protocol.engine import Engine
from federated.protocol.limits import MAX_SITES
from federated.site.setup import SiteSetup
from federated.text import untimed

ENGINES: dict[str, Callable[[Sequence[SiteSetup]], AbstractContextManager[Engine]]] = {
    "local": LocalEngine,
    "ray": ray_engine,
}


def simulated_secret(seed: int, site: str) -> bytes:
    """Makes a simulation repeatable. A real site's secret must not follow from anything public."""
    return hashlib.sha256(f"{seed}/{site}".encode(errors="backslashreplace")).digest()


@contextmanager
def simulated_federation(
    setups: Sequence[SiteSetup], engine: str, masked: bool = False
) -> Iterator[Federation]:
    """When a site fails, the error gives the detail from its log, which its owner is entitled to."""
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"Unknown engine {engine!r}. Use one of: {', '.join(ENGINES)}.")
    if not 0 < len(setups) <= MAX_SITES:
        raise InputError(
            f"There are {len(setups):,} sites, and a study can have from 1 to {MAX_SITES}. "
            "Check that what was given as the site is not the subject's id."
        )
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="federated")))
        logs = {setup.name: setup.log or scratch / f"{k}.log" for k, setup in enumerate(setups)}
        earlier = {name: len(_read(log)) for name, log in logs.items()}
        try:
            yield Federation(
                cleanup.enter_context(ENGINES[engine]([replace(s, log=logs[s.name]) for s in setups])), masked
            )
        except SiteError as error:
            added = {name: untimed(_read(logs[name])[earlier[name] :]).strip() for name in error.causes}
            if error.is_input_error:
                details = {name: added[name] or cause for name, cause in error.causes.items()}
                raise InputError(str(SiteError(details))) from None
            raise SiteError(
                {
                    name: cause if cause.startswith(added[name]) else f"{cause}\n{added[name]}"
                    for name, cause in error.causes.items()
                }
            ) from None


def _read(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.is_file() else ""
