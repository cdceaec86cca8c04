"""Other users of the machine can read what is shareable, and nothing else."""

import os
import stat
import time

import pytest

from federated import run_study
from federated.cli import main
from federated.engines.ray.node import read_token
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.site.from_file import setup_from_settings
from tests.storage.studies import interrupt_after, open_to_others, small_study

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")


@pytest.fixture(autouse=True)
def _usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def interrupted(study, out):
    with pytest.raises(KeyboardInterrupt):
        run_study(study, out, engine="local", progress=interrupt_after("Cross-validating"))
    return set(out.glob("**/checkpoints/*"))


def test_only_the_results_and_the_report_are_open(tmp_path):
    study, out = small_study(tmp_path / "data"), tmp_path / "out"
    assert len(interrupted(study, out)) == 3
    assert not open_to_others(*out.iterdir())
    assert main(f"fit {study} --out out --engine local".split()) == 0
    assert main(f"predict out {study} --out out/predictions.csv".split()) == 0
    assert main(f"check {study} --out out".split()) == 0
    assert {path.name for path in open_to_others(out)} == {"out", "results.json", "report.html"}
    assert mode(out / "results.json") == mode(out / "report.html") == 0o644
    assert mode(tmp_path / "data" / ".federated-cache") == 0o700


def test_the_folders_of_an_earlier_release_are_closed(tmp_path):
    out = tmp_path / "out"
    for folder in ("sites/gone-0123abcd", "checkpoints"):
        (out / folder).mkdir(parents=True)
    (out / "sites/gone-0123abcd/cohort.csv").touch()
    interrupted(small_study(tmp_path / "data"), out)
    assert open_to_others(out) == [out]


@pytest.mark.parametrize(("folder", "expected"), [("state", 0o700), (".", 0o755), ("../shared", 0o1777)])
def test_a_sites_folder_is_closed_unless_it_is_not_the_sites_alone(folder, expected, tmp_path):
    study = small_study(tmp_path / "data")
    data = study.read_text().partition("[data]")[2].partition("[model]")[0]
    study.write_text(f'name = "north"\nfolder = "{folder}"\n[data]{data}')
    state = study.parent / folder
    (state / "study-1").mkdir(parents=True)
    state.chmod(expected | 0o055)
    stored = [state / name for name in ("cohort.csv", "site.log", "weights-1.npz", "trained-1.txt")]
    for path in stored:
        path.touch()
    setup_from_settings(read_settings(study, SiteSettings))
    assert not open_to_others(*stored, state / "study-1", state / "secret")
    assert (mode(state), mode(study)) == (expected, 0o644)


def test_a_copied_token_is_closed(tmp_path):
    (tmp_path / "token").write_text("x" * 20)
    assert read_token(tmp_path / "token") == "x" * 20
    assert mode(tmp_path / "token") == 0o600


@pytest.mark.parametrize(("days", "new_data", "left"), [(29, False, 3), (31, False, 0), (0, True, 1)])
@pytest.mark.usefixtures("no_report")
def test_a_finished_study_clears_the_checkpoints_that_are_of_no_more_use(days, new_data, left, tmp_path):
    study, out = small_study(tmp_path / "data"), tmp_path / "out"
    for folder in interrupted(study, out):
        os.utime(folder, (time.time() - days * 86400,) * 2)
    (own := out / "checkpoints" / "my-notes").mkdir()
    os.utime(own, (0, 0))
    study.write_text(study.read_text().replace("gamma = 0.01", "gamma = 0.02"))
    if new_data:  # one subject leaves each site
        header, *rows = (study.parent / "subjects.csv").read_text().splitlines()
        rows.sort(key=lambda row: row.split(",")[1])
        (study.parent / "subjects.csv").write_text("\n".join([header, *rows[1:-1]]))
    run_study(study, out, engine="local")
    assert own.is_dir()
    assert len(set(out.glob("**/checkpoints/*")) - {own}) == left  # the coordinator's hold no subject
