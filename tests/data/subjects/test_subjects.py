import zipfile

import numpy as np
import pytest
from openpyxl import Workbook

from federated.data.loading import split_into_sites
from federated.errors import SubjectError
from federated.study.drafting.roles import SubjectTable
from tests.site_files import pearson, series


@pytest.mark.parametrize(
    ("written", "named"),
    [
        ("NDAR_INV1A", "sub-NDARINV1A"),
        ("sub-NDARINV1A", "NDAR_INV1A"),
        ("sub-S01100", "S01_100"),
        ("002_S_0413", "sub-002S0413"),
        ("P 01.2", "P012"),
    ],
)
@pytest.mark.parametrize("pattern", ["{id}_x.npy", "*{id}*"])
def test_ids_match_without_what_bids_forbids(folder, written, named, pattern):
    folder.table([written, "other"])
    folder.write(f"{named}_x.npy", series(0))
    folder.write("more.csv", f"id,qc\n{named},ok\n")
    cohort = folder.load(files=pattern, subjects=["subjects.csv", "more.csv"], keep={"qc": "ok"})
    assert cohort.ids == (written,)


def test_a_loose_match_takes_nobody_elses_file(folder):
    folder.table(["A_1", "A1", "1_11", "11_1", "7011"])
    for seed, name in enumerate(["A_1", "A1", "111", "701_1"]):
        folder.write(f"scans/{name}.npy", series(seed))
    cohort = folder.load()
    assert cohort.ids == ("A_1", "A1")
    np.testing.assert_allclose(cohort.features, [pearson(series(0)), pearson(series(1))], atol=1e-6)


def test_labels_in_scientific_notation(folder):
    folder.subjects(5, dx=["0E+00", "1E+00", "0.000000000000000000e+00", "1.0E0", "-0.0"])
    assert folder.load().labels.tolist() == [-1, 1, -1, 1, -1]


@pytest.mark.parametrize("seed", range(5))
def test_rows_of_one_id_are_merged_before_any_rule(folder, seed):
    whole = {"dx": [0, 1, 0, 1], "site": "aaaa", "qc": ["fail", "ok", "ok", "ok"], "age": [9, 30, 9, 9]}
    folder.subjects(4)
    rows = [(i, name) for i in range(4) for name in whole]
    rows = [rows[k] for k in np.random.default_rng(seed).permutation(len(rows))]
    columns = {name: [whole[name][i] if name == own else "" for i, own in rows] for name in whole}
    folder.table([i + 1 for i, _ in rows], **columns)
    cohort = folder.load(
        at="a", site="site", drop={"qc": "fail"}, keep={"age": {"max": 20}}, covariates="age"
    )
    assert dict(zip(cohort.ids, cohort.labels, strict=True)) == {"3": -1, "4": 1}
    assert cohort.covariates.tolist() == [[9], [9]]


def test_a_visit_takes_from_a_row_of_no_visit_but_not_from_another_visit(folder):
    folder.subjects(2)
    folder.table([1, 1, 1, 2, 2, 2], time=["", 1, 2] * 2, dx=["", 0, 1, "", "", 1], age=[9, "", ""] * 2)
    cohort = folder.load(keep={"time": 1}, require="age")
    assert (cohort.ids, cohort.labels.tolist(), cohort.excluded["no dx"]) == (("1",), [-1], 1)


def test_a_dropped_scan_does_not_stay_in_by_another_row(folder):
    folder.subjects(2)
    folder.table([1, 1, 1, 2], dx=[0, "", "", 1], qc=["", "fail", "pass", "pass"])
    with pytest.raises(SubjectError, match="a row that `drop` leaves out"):
        folder.load(drop={"qc": "fail"})
    assert folder.load(keep={"qc": "pass"}).ids == ("1", "2")


def test_tables_are_joined_visit_by_visit(folder):
    folder.subjects(1)
    folder.table([1, 1], visit=[1, 2])
    folder.write("more.csv", "id,Visit,age\n1,2,12\n1,1,10\n")
    cohort = folder.load(subjects=["subjects.csv", "more.csv"], keep={"visit": 1}, covariates="age")
    assert cohort.covariates.tolist() == [[10]]


def workbook(folder, rows, merged=(), stored=""):
    """`stored` is the value that the formulas are given."""
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder.path / "plain.xlsx")
    with (
        zipfile.ZipFile(folder.path / "plain.xlsx") as old,
        zipfile.ZipFile(folder.path / "s.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).decode()
            for empty in ("<v></v>", "<v />", "<v/>"):
                text = text.replace(empty, f"<v>{stored}</v>")
            new.writestr(name, text)


def test_a_cell_merged_over_siblings_is_each_ones(folder):
    folder.subjects(5)
    rows = [["Title"], ["id", "dx", "family"], [1, 0, "a"], [2, 1], [3, 0], [4, 1, "b"], [5, 0]]
    workbook(folder, rows, ["A1:C1", "C3:C4", "C6:C9"])
    assert folder.load(subjects="s.xlsx", group="family").groups.tolist() == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("stored", ["", "0"], ids=["openpyxl", "XlsxWriter"])
def test_a_formula_with_no_stored_value_is_refused_where_it_is_used(folder, stored):
    folder.subjects(2)
    rows = [["id", "dx", "age"], [1, 0, 8], [2, 1, "=C2+1"]]
    workbook(folder, rows, stored=stored)
    assert folder.load(subjects="s.xlsx").ids == ("1", "2")
    with pytest.raises(SubjectError, match=r"Line 3 .*formula with no stored value.*'age'"):
        folder.load(subjects="s.xlsx", covariates="age")
    workbook(folder, [["id", "dx", "family"], *rows[1:]], stored=stored)
    with pytest.raises(SubjectError, match=r"no stored value.*'family'"):
        SubjectTable(folder.path / "s.xlsx")
    workbook(folder, rows, stored="9")
    assert folder.load(subjects="s.xlsx", covariates="age").covariates.tolist() == [[8], [9]]


@pytest.mark.parametrize(
    ("group", "expected"), [(None, [0, 0, 1, 2, 3, 3, 4]), ("family", [0, 0, 0, 1, 2, 2, 1])]
)
def test_one_persons_scans_are_one_group_whatever_group_is(folder, group, expected):
    people = ["sub-01", "1", "sub-02", "sub-03", "sub-04", "sub-04", ""]
    folder.subjects(7, Participant_ID=people, family=["", "x", "x", "y", "", "", "y"])
    assert folder.load(group=group).groups.tolist() == expected
    with pytest.raises(SubjectError, match="group is split"):
        folder.load(group=group, held_out={"id": 5})


def test_a_bids_name_tells_whose_scan_it_is(folder):
    ids = ["sub-a_ses-1", "sub-b_ses-1", "sub-a_ses-2"]
    folder.table(ids)
    for seed, name in enumerate(ids):
        folder.write(f"scans/{name}.npy", series(seed))
    assert folder.load().groups.tolist() == [0, 1, 0]


def test_a_column_of_kinds_of_subject_groups_nobody(folder):
    folder.subjects(4, subject=["patient", "control"] * 2)
    assert folder.load().groups is None


def test_a_person_at_two_simulated_sites_is_seen(folder):
    folder.subjects(5, site="aaabb", participant_id="pqrsp")
    ties = split_into_sites(folder.settings(site="site"), labelled=True).groups
    assert {site for tie, site in ties if "'p'" in tie} == {"a", "b"}
