"""What a site's owner decides, and the coordinator cannot change."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from federated.site.privacy.agreement import Identity
from federated.site.privacy.policy import Policy

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.data.cohort import Cohort
    from federated.data.subjects.listing import Listing
    from federated.settings.data import DataSettings

ONLY_SITE = "all"  # the name of the one site, when subjects are not divided into any


def classes_of(data: DataSettings) -> dict[str, Any]:
    """What is predicted, as results and saved models record it."""
    return data.outcome.definition(data.label)


@dataclass(frozen=True)
class Files:
    """Where the site reads its subjects from."""

    data: DataSettings
    atlas: Atlas | None
    listing: Listing | None = None  # of a simulated site, from the owner of them all

    @property
    def measure(self) -> str:
        """What a feature is."""
        return self.data.measure

    @property
    def blocks(self) -> dict[str, Files]:
        return {
            name: Files(data, self.atlas and self.atlas.blocks[name])
            for name, data in self.data.blocks.items()
        }


@dataclass(frozen=True)
class SiteSetup:
    name: str
    source: Files | Cohort
    folder: Path | None = None  # for its weights and cached features
    log: Path | None = None  # for the detail of its errors
    audit: Path | None = None  # for the record of all that it sends
    ledger: Path | None = None  # a folder, for what its private studies have spent
    policy: Policy = field(default_factory=Policy)
    secret: bytes = field(default_factory=secrets.token_bytes, repr=False)  # of its folds and resamples
    identity: Identity | None = None  # in a consortium; the site then sends no sum unmasked

    @property
    def files(self) -> Files | None:
        """None for rows that were handed over."""
        return self.source if isinstance(self.source, Files) else None

    @property
    def measure(self) -> str:
        return self.files.measure if self.files else ""

    @property
    def study(self) -> bytes:
        """The hash of the study that it approved; empty outside a consortium."""
        return self.identity.study if self.identity else b""

    def recorded(self, cohort: Cohort, settings: dict[str, Any]) -> dict[str, Any]:
        """The fields of a `SavedModel` that say where it is from."""
        files = self.source if isinstance(self.source, Files) else None
        return {
            "settings": settings | {"classes": files and classes_of(files.data)},
            "site": self.name,
            "measure": files.measure if files else None,
            "names_digest": cohort.names_digest,
            "centres": files.atlas.centres if files and files.atlas else None,
        }
