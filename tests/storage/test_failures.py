"""Disks that are full, and file systems that lack something."""

import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from federated import run_study
from federated.cli import main
from federated.consortium.approvals import Approval
from federated.errors import SiteError
from federated.protocol.cohort_pb2 import OpenRequest
from federated.protocol.envelope_pb2 import Reply, Request
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.site.setup import Files, SiteSetup
from federated.site.site import Site
from federated.storage.files import atomic_write, write_file
from federated.storage.kept import write_new
from tests.storage.studies import small_study

FULL = "cannot be written: No space left on device. Free some space"


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the right to mount a small disk")
    yield folder
    subprocess.run(["umount", "-l", folder], check=True)


def fill(disk):
    with suppress(OSError):
        (disk / "ballast").write_bytes(bytes(3 << 20))


@pytest.mark.parametrize("size", [10, 1 << 20])
def test_a_file_that_does_not_fit_is_named_and_the_old_one_stays(size, disk):
    write_file(disk / "model", b"old")
    fill(disk)
    with pytest.raises(OSError, match=f"^{disk}/model {FULL}"):
        write_file(disk / "model", bytes(size))
    assert (disk / "model").read_bytes() == b"old"
    assert sorted(path.name for path in disk.iterdir()) == ["ballast", "model"]


def test_a_fault_of_other_work_is_not_blamed_on_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), atomic_write(tmp_path / "out"):
        (tmp_path / "absent").read_bytes()
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("no_report")
def test_a_study_names_the_file_and_goes_on_once_there_is_room(disk, tmp_path, capsys):
    study = small_study(tmp_path / "data")

    def progress(stage, done, total):
        if "Cross-validating" in stage and done == total:
            fill(disk)

    with pytest.raises(SiteError, match=f"{disk}/out/sites/.* {FULL}"):
        run_study(study, disk / "out", engine="local", progress=progress)
    (disk / "ballast").unlink()
    assert run_study(study, disk / "out", engine="local")["resumed"]["fits_reused"] == 4
    fill(disk)
    for command in (f"predict {disk}/out {study} --out", f"check {study} --out", "simulate --regions 8"):
        assert main([*command.split(), f"{disk}/{command[:3]}"]) == 1
        assert f"error: {disk}/{command[:3]}" in (said := capsys.readouterr().err) and FULL in said


@pytest.mark.parametrize("audit", [False, True])
def test_a_real_site_sends_the_cause_and_keeps_the_path(audit, disk, tmp_path, caplog):
    data = read_settings(small_study(tmp_path / "data"), StudySettings).data.model_copy(update={"site": None})
    fill(disk)
    setup = SiteSetup("a", Files(data, None), disk, disk / "site.log", disk / "audit.log" if audit else None)
    reply = Site(setup).answer(Request(open=OpenRequest()).SerializeToString())
    cause = Reply.FromString(reply).failure.cause
    assert "No space left on device" in cause and "Free some space" in cause and "/" not in cause
    assert f"{disk}/cohort.csv {FULL}" in caplog.text


def test_a_study_can_be_withdrawn_on_a_full_disk(disk):
    fill(disk)
    Approval(disk).withdraw()
    assert Approval(disk).is_withdrawn()


@pytest.mark.parametrize("number", [errno.EPERM, errno.ENOTSUP, errno.ENOSYS])
def test_without_hard_links_one_of_many_writers_makes_the_key(number, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    def write(k):
        with suppress(FileExistsError):
            write_new(tmp_path / "key", bytes([k]) * 100, private=True)
            return bytes([k]) * 100

    monkeypatch.setattr(os, "link", refuse)
    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(write, range(8)))) == [(tmp_path / "key").read_bytes()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [("key", 0o600)]
