import pytest

from federated.cli import main
from tests.site_files import Folder, series

STUDY = """
[data]
subjects = "subjects.csv"
id = "id"
site = "site"
label = "dx"
case = 1
control = 0
files = "scans/{id}.npy"
kind = "timeseries"
"""


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.subjects(16, site=["[bold]a"] * 9 + ["b"] * 7, dx=[0, 1] * 4 + ["pending"] + [0] * 7)
    return folder


def check(folder, capsys, study=STUDY):
    status = main(["check", str(folder.write("s.toml", study)), "--out", str(folder.path / "out")])
    return status, " ".join(capsys.readouterr().out.split())


def test_who_is_in_and_who_is_out(folder, capsys):
    (folder.path / "scans/1.npy").rename(folder.path / "scans/99.npy")
    folder.write("scans/2.npy", series(2) * [0, 1, 1, 1, 1, 1])
    status, text = check(folder, capsys)
    assert status == 0
    for expected in (
        "[bold]a 9 2 4 3 0 1 b 7 0 0 7 0 0 total 16 2 4 10 0 1",
        "no file (1): 1",
        "no dx (1): 9",
        "No row in the subject table (1): 99.npy",
        "Site b has one class only",
        "14 subjects with 15 features",
    ):
        assert expected in text
    assert len(folder.listing().splitlines()) == 1 + 16 + 1


def test_every_problem_at_once(folder, capsys):
    folder.table(range(1, 17), site=["a"] * 7 + ["b"] * 6 + ["c"] * 3, dx=[5] + [0, 1] * 7 + [0])
    (folder.path / "scans/2.npy").write_bytes(b"")
    folder.write("scans/8.npy", series(3))
    for subject in (14, 15, 16):
        folder.write(f"scans/{subject}.npy", series(subject, regions=7))
    status, text = check(folder, capsys, STUDY + '[model]\npenalty = "fused_lasso"')
    assert status == 2
    for expected in (
        "atlas",
        "neither case nor control. It is '5'. Add it",
        "2.npy: ",
        "3 at a and 8 at b have the same scan",
        "21 at site 'c'",
        "Site c has 3 training subjects",
    ):
        assert expected in text


def test_a_file_for_prediction_has_no_labels(folder, capsys):
    study = "\n".join(
        line for line in STUDY.splitlines() if not line.startswith(("label", "case", "control"))
    )
    status, text = check(folder, capsys, study)
    assert status == 0 and "16 subjects" in text


def test_a_misspelt_test_set_is_not_trained_on(folder, capsys):
    folder.table(range(1, 17), site=["a", "a", "b", "b"] * 4, set=["train"] * 12 + ["test"] * 4)
    assert check(folder, capsys, STUDY + 'held_out = { set = "test" }')[0] == 0
    status, text = check(folder, capsys, STUDY + 'held_out = { set = "tset" }')
    assert status == 2 and "No usable subject matches `held_out`" in text
    assert main(["fit", str(folder.path / "s.toml"), "--engine=local", f"--out={folder.path}/fit"]) == 2
    assert "matches `held_out`" in " ".join(capsys.readouterr().err.split())


def test_a_filter_value_that_no_row_has_is_pointed_out(folder, capsys):
    status, text = check(folder, capsys, STUDY + 'drop = { site = "bb" }\nkeep = { dx = [0, 1] }')
    assert status == 0 and "`drop` lists 'bb', which no row has in 'site'" in text
    assert "`keep` lists" not in text


def test_what_would_stop_learnt_features_is_found_beforehand(folder, capsys):
    ages, study = ["", *range(11, 26)], STUDY + 'covariates = ["age", "sex"]\n'
    folder.table(range(1, 17), site=["a"] * 8 + ["b"] * 8, age=ages, sex=[0, 1] * 4 + [1, 2] * 4)
    status, text = check(folder, capsys, study)
    assert status == 0 and "no 'age', who are kept and given the mean: 1" in text
    assert "'sex' is written as 0 and 1" in text
    study += "[features]\nremove_covariates = true\n"
    status, text = check(folder, capsys, study)
    assert status == 2 and "Site a has a fold of 1" in text and "'sex' is written as 0 and 1" in text
    assert "has a fold" not in check(folder, capsys, study + "[validation]\nfolds = 2")[1]


def test_a_sites_own_file_gives_other_sites_rows_one_line(folder, capsys):
    (folder.path / "scans/1.npy").unlink()
    _, text = check(folder, capsys, f'name = "b"\n{STUDY}[privacy]\nmin_cohort = 5')
    assert "Out, at another site (9)" in text and "b 7 0 0 7" in text
    assert "[bold]a" not in text and "no file" not in text and "total" not in text


def test_a_site_is_not_called_too_small_while_its_rows_need_fixing(folder, capsys):
    folder.table(range(1, 17), site=["a"] * 8 + ["b"] * 8, dx=[1, 2] * 8)
    status, text = check(folder, capsys)
    assert status == 2 and "neither case nor control" in text and "folds" not in text
