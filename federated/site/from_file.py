"""A real site's set-up, from its own file."""

import secrets
import stat
from contextlib import suppress
from pathlib import Path

from federated.atlas import Atlas
from federated.errors import InputError
from federated.settings.blocks import atlas_of
from federated.settings.site import SiteSettings
from federated.site.privacy.policy import Policy
from federated.site.setup import Files, SiteSetup
from federated.storage.files import private_folder, restrict
from federated.storage.kept import read_small, write_new

_SECRET_BYTES = 32
_STORED = (
    *("secret", "private-*.key", "site.log", "audit.log", "cohort.csv", "fingerprints.txt", "checkpoints"),
    *("ledger", "study-*[0-9]", "trained-*.txt", "predictions-*.csv"),
    *("weights-*.npz", "mean-*.npz", "gp-*.npz"),
)


def setup_from_settings(site: SiteSettings) -> SiteSetup:
    close_folder(site)
    return SiteSetup(
        name=site.name,
        source=Files(site.data, site_atlas(site)),
        folder=site.state,
        log=site.state / "site.log",
        audit=audit_file(site),
        ledger=site.state / "ledger",
        policy=Policy(**site.privacy.model_dump()),
        secret=_secret(site.state / "secret"),
    )


def close_folder(site: SiteSettings) -> None:
    """Keep other users out of what the site has stored, whoever made its folder."""
    folder = site.state.resolve()
    if not folder.is_dir():
        return
    for pattern in _STORED:
        for path in folder.glob(pattern):
            restrict(path)
    # A folder such as "." or /tmp is not the site's alone. All that is written there is private anyway.
    if not (site.folder.resolve().is_relative_to(folder) or folder.stat().st_mode & stat.S_ISVTX):
        private_folder(folder)


def audit_file(site: SiteSettings) -> Path:
    return site.state / "audit.log"


def site_atlas(site: SiteSettings) -> Atlas | None:
    return atlas_of(site)


def _secret(path: Path) -> bytes:
    """Made once, so that a site draws the same folds after a restart."""
    if not path.exists():
        with suppress(FileExistsError):  # another command was quicker
            write_new(path, secrets.token_bytes(_SECRET_BYTES), private=True)
    if len(secret := read_small(path)) != _SECRET_BYTES:
        raise InputError(f"{path} is damaged. Restore it from a backup, or delete it to draw new folds.")
    return secret
