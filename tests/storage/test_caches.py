"""Kernels compile wherever the product is installed, and are never read from where others could write."""

import errno
import os
import runpy
import tempfile

import pytest
from numba.core import caching, config

from federated import compiled
from federated.storage import caches

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")


@pytest.fixture(autouse=True)
def _read_only_install(tmp_path, monkeypatch):
    """A file in the place of a folder stops even root from writing there."""
    (tmp_path / "code.py").write_text(
        "from federated.compiled import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch(0o444)
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(config, "reload_config", lambda: None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    caches.cache_folder.cache_clear()
    yield
    caches.cache_folder.cache_clear()
    compiled._place.cache_clear()


def loaded_from_cache(folder):
    twice = runpy.run_path(folder / "code.py", run_name="os")["twice"]  # Numba imports the name again
    assert twice(21) == 42
    return bool(twice.compiled.stats.cache_hits)


def test_without_a_home_kernels_are_kept_in_a_private_temporary_folder(tmp_path):
    assert [loaded_from_cache(tmp_path) for _ in range(2)] == [False, True]
    (folder,) = (tmp_path / "tmp").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert config.CACHE_DIR == ""
    for damaged in folder.rglob("*.nbi"):
        damaged.write_bytes(b"")
    assert not loaded_from_cache(tmp_path)


@pytest.mark.parametrize("fault", ["open", "link", "parent", "owner"])
def test_a_folder_that_others_could_write_is_not_used(fault, tmp_path, monkeypatch):
    if fault == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    folder = tmp_path / "tmp" / f"federated-cache-{os.geteuid()}"
    if fault == "open":
        folder.mkdir()
        folder.chmod(0o777)
    elif fault == "link":
        (tmp_path / "elsewhere").mkdir(0o700)
        folder.symlink_to(tmp_path / "elsewhere")
    elif fault == "parent":
        with tempfile.TemporaryDirectory(dir="/tmp") as parent:  # pytest's own is closed to others
            os.chmod(parent, 0o777)  # noqa: PTH101
            monkeypatch.setattr(tempfile, "tempdir", parent)
            assert caches.cache_folder() is None
    assert not loaded_from_cache(tmp_path)
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_full_disk_costs_only_the_cache(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    assert not loaded_from_cache(tmp_path)


def test_matplotlib_gets_the_same_folder(tmp_path):
    os.environ["HOME"] = str(tmp_path / "home" / "nobody")
    caches.settle_matplotlib()
    assert os.environ["MPLCONFIGDIR"] == str(tmp_path / f"tmp/federated-cache-{os.geteuid()}/matplotlib")
