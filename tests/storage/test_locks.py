import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from federated import InputError, compare_study, run_study
from federated.storage.locks import exclusive
from tests.storage.studies import small_study

HOLD = """
import pathlib, sys
from federated.storage.locks import exclusive
with exclusive(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


@pytest.mark.usefixtures("no_report")
def test_a_second_study_is_refused_while_the_first_runs(tmp_path):
    study, out, refused = small_study(tmp_path / "data"), tmp_path / "out", []
    (tmp_path / "alias").symlink_to(out)

    def progress(stage, done, total):
        if "Cross-validating" in stage and not refused:
            for second, folder in ((run_study, out), (compare_study, tmp_path / "alias")):
                with pytest.raises(InputError, match=f"Another federated command is working in {folder}"):
                    second(study, folder, engine="local")
                refused.append(second)

    assert run_study(study, out, engine="local", progress=progress)["resumed"]["attempts"] == 1
    assert len(refused) == 2
    assert not (out / ".lock").exists()


def test_a_crash_leaves_no_folder_locked(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError), exclusive(tmp_path):
            pass
        holder.kill()
    assert (tmp_path / ".lock").exists()
    with exclusive(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_holders_never_overlap_although_each_removes_the_lock(tmp_path):
    count = tmp_path / "count"
    count.write_text("0")

    def add(_):
        with exclusive(tmp_path, wait=60):
            count.write_text(str(int(count.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(400)))
    assert count.read_text() == "400"
