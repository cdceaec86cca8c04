import numpy as np
import pandas as pd
import pytest

from federated.errors import SubjectError
from tests.site_files import ATLAS, series


def load(folder, atlas=None, **changes):
    return folder.load(atlas, kind="features", **{"files": "a.csv"} | changes)


def test_tables_are_joined_on_the_id_in_any_order(folder):
    folder.table([1, 2, 3])
    folder.write("a.csv", "id,a,b\n003,5,6\n1,1,2\n2,3,4\n9,0,0\n")
    folder.write("b.csv", "c;ID\n0,25;sub-3\n0,5;sub-1\n")
    cohort = load(folder, files=["a.csv", "b.csv"])
    assert cohort.features.tolist() == [[1, 2, 0.5], [5, 6, 0.25]]
    assert cohort.excluded == {"no features": 1}
    assert folder.listing().count("no row in the subject table") == 1


@pytest.mark.parametrize("changes", [{}, {"columns": "*"}, {"columns": "f?"}, {"files": "subjects.csv"}])
def test_the_diagnosis_and_row_number_are_never_features(folder, changes):
    table = pd.DataFrame({"id": [7, 8], "DX": [0, 1], "f1": [0.5, 1.5], "f2": [2, 3]})
    table.to_csv(folder.path / "subjects.csv")
    assert load(folder, **{"files": []} | changes).features.tolist() == [[0.5, 2], [1.5, 3]]


@pytest.mark.parametrize("marker", ["", "n/a", "-999", "-9999.0", "inf", "1e99", "tbc", "99"])
def test_a_subject_with_a_missing_feature_is_left_out(folder, marker):
    folder.table([1, 2])
    folder.write("a.csv", f"id,a,b\n1,1,2\n2,{marker},4\n")
    assert load(folder, missing=["tbc", 99]).excluded == {"missing features": 1}


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        ("id,a,sex\n1,1,F\n", {}, "'sex' is 'F'.*`columns`"),
        ("id,a\n1,1\n1,2\n", {}, "two different rows"),
        ("id,a\n1,1\n", {"columns": "FNC*"}, "Nothing matches FNC"),
        ("subject,a\n1,1\n", {}, "no column 'id'"),
        ("id,a\n1,1\n", {"atlas": ATLAS}, "1, for 15 edges"),
        ("", {"files": "a.npy"}, "no ids"),
    ],
)
def test_faults(folder, text, changes, message):
    folder.table([1])
    folder.write("a.csv", text)
    with pytest.raises(SubjectError, match=message):
        load(folder, **changes)


def test_equal_rows_are_copies_only_when_they_are_distinctive(folder):
    folder.table([1, 2, 3])
    for columns, kept in ((3, 3), (30, 2)):
        frame = pd.DataFrame(series(0, 2, columns)[[0, 1, 0]], index=[1, 2, 3]).add_prefix("f")
        frame.to_csv(folder.path / "a.csv", index_label="id")
        assert len(load(folder).ids) == kept


def test_a_vector_for_each_subject(folder):
    values = series(0, 2, 15)
    folder.table([1, 2])
    folder.write("scans/1.npy", values[0])
    folder.write("scans/2.txt", values[1])
    np.testing.assert_allclose(load(folder, ATLAS, files="scans/{id}.*").features, values, atol=1e-6)


def test_a_vector_with_the_studys_own_code_for_missing_is_left_out(folder):
    values = series(0, 3, 15)
    values[1, 4] = 777
    folder.table([1, 2, 3])
    for subject, vector in enumerate(values, start=1):
        folder.write(f"scans/{subject}.txt", vector)
    cohort = load(folder, ATLAS, files="scans/{id}.*", missing=[777])
    np.testing.assert_allclose(cohort.features, values[[0, 2]], atol=1e-6)
