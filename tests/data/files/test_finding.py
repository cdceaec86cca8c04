import numpy as np
import pytest

from federated.errors import SubjectError
from tests.site_files import pearson, series


@pytest.mark.parametrize("written", ["10020", "0010020", "sub-0010020", "10020.0", " SUB-10020 "])
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("0010020.npy", "{id}.npy"),
        ("sub-0010020.npy", "{id}.npy"),
        ("sub-10020.npy", "sub-{id}.npy"),
        ("Peking_1_0010020_rois_cc200.npy", "*_{id}_*.npy"),
        ("sfnwmrda0010020_session_1.npy", "*{id}*"),
        ("x/[y]/sub-0010020/sub-0010020_a.npy", "**/[y]/sub-{id}/sub-{id}_?.npy"),
    ],
)
def test_ids_match_without_zeros_or_prefix(folder, written, name, pattern):
    folder.table([written, 1002])
    folder.write(name, series(0))
    cohort = folder.load(files=pattern)
    assert (cohort.ids, cohort.excluded) == ((written.strip(),), {"no file": 1})


@pytest.mark.parametrize("pattern", ["scan_{id}_x.npy", "*{id}*.npy", "*_{id}_*"])
def test_each_row_gets_its_own_file_in_any_order(folder, pattern):
    ids = np.random.default_rng(0).permutation([1, 10, 11, 100, 101, 110, "a1", "ba1", "a-1", "1b"]).tolist()
    folder.table(ids)
    for seed, name in enumerate(ids):
        folder.write(f"scan_{name}_x.npy", series(seed))
    cohort = folder.load(files=pattern)
    assert cohort.ids == tuple(ids)
    np.testing.assert_allclose(cohort.features, [pearson(series(seed)) for seed in range(10)], atol=1e-6)


def test_1_does_not_take_the_file_of_10(folder):
    folder.table([1, 2])
    folder.write("s10.npy", series(0))
    folder.write("s2.npy", series(1))
    cohort = folder.load(files="*{id}*.npy")
    assert (cohort.ids, cohort.excluded) == (("2",), {"no file": 1})
    assert "no row in the subject table,," + str(folder.path / "s10.npy") in folder.listing()
    assert "1,,,out,no file" in folder.listing()


def test_a_name_that_fits_two_subjects_is_refused(folder):
    folder.table([1, 2])
    folder.write("x_1_session_1_a.npy", series(1))
    folder.write("x_2_session_1_a.npy", series(2))
    with pytest.raises(SubjectError, match="could be 1 or 2"):
        folder.load(files="*_{id}_*.npy")
    assert folder.load(files="x_{id}_session*").ids == ("1", "2")


def test_a_run_number_is_not_an_id(folder):
    """Subject 1 has no file, and the owners of these files have no row."""
    folder.table([1, 5])
    folder.write("x_5_a.npy", series(5))
    for owner in (7, 8):
        folder.write(f"x_{owner}_session_1_a.npy", series(owner))
    with pytest.raises(SubjectError, match="spell out"):
        folder.load(files="*_{id}_*.npy")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("other/{id}.npy", "No file matches"),
        ("scans", "Put {id}"),
        ("{id}/*.npy", "No file's name holds an id"),
    ],
)
def test_a_pattern_that_finds_nobody(folder, files, message):
    folder.subjects(2)
    with pytest.raises(SubjectError, match=message):
        folder.load(files=files)


def test_sites_may_reuse_ids_in_their_own_folders(folder):
    folder.table([1, 1], site="ab")
    folder.write("a/1.npy", series(1))
    folder.write("b/1.npy", series(2))
    cohort = folder.load(at="b", site="site", files="{site}/{id}.npy")
    np.testing.assert_allclose(cohort.features, [pearson(series(2))], atol=1e-6)
    with pytest.raises(SubjectError, match="two rows that disagree"):
        folder.load(at="b", site="site", files="*/{id}.npy")


def bids_run(folder, entities, values):
    folder.write(f"xcp/sub-01/ses-a/func/sub-01_ses-a_{entities}_stat-mean_timeseries.tsv", values)


def test_a_subjects_runs_make_one_row(folder):
    folder.table(["sub-01"])
    bids_run(folder, "task-rest_run-1_seg-A", series(1))
    bids_run(folder, "task-rest_run-2_seg-A", series(2))
    bids_run(folder, "task-rest_run-3_seg-A", series(3, 8))
    bids_run(folder, "task-rest_seg-A", np.vstack([series(1), series(2), series(3, 8)]))
    expected = (pearson(series(1)) + pearson(series(2))) / 2
    np.testing.assert_allclose(folder.load(files="xcp").features, [expected], atol=1e-6)
    assert "1 of 3 runs are too short" in folder.listing()


@pytest.mark.parametrize(("other", "entity"), [("task-rest_seg-B", "seg"), ("task-nback_seg-A", "task")])
def test_another_atlas_or_task_is_not_a_run(folder, other, entity):
    folder.table(["sub-01"])
    bids_run(folder, "task-rest_seg-A", series(1))
    bids_run(folder, other, series(2))
    with pytest.raises(SubjectError, match=f"entities = {{ {entity} ="):
        folder.load(files="xcp")
    cohort = folder.load(files="xcp", entities={"task": "rest", "seg": "A"})
    np.testing.assert_allclose(cohort.features, [pearson(series(1))], atol=1e-6)
