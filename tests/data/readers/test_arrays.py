import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from federated.data.readers import arrays
from federated.data.readers.arrays import read_array
from federated.errors import SubjectError
from tests.site_files import NAMES, series

VALUES = series(0)


@pytest.mark.parametrize("seed", range(120))
def test_whatever_pandas_writes_is_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def names(count):
        words = [f"{NAMES[i % 6]} {i}" for i in range(count)]
        return pick(range(count), range(1, count + 1), 2001 + 3 * rng.permutation(count), words)

    values = series(seed, *rng.integers(3, 30, 2))
    frame = pd.DataFrame(values, names(len(values)), names(values.shape[1]))
    separator, header, index = pick(",", "\t", ";", " "), pick(True, False), pick(True, False)
    path = tmp_path / pick("a.csv", "a.txt", "a.1D", "a.tsv.gz")
    frame.to_csv(
        path,
        sep=separator,
        header=header,
        index=index,
        index_label=pick(None, False, "Node"),
        decimal=pick(".", ",") if separator in "\t;" else ".",
        lineterminator=pick("\n", "\r\n"),
    )
    array = read_array(path)
    np.testing.assert_array_equal(array.values, values)
    assert array.headers[:1] == (tuple(map(str, frame.columns)),) * bool(header)
    assert array.indexes[:1] == (tuple(map(str, frame.index)),) * bool(index)


def lines(values, separator="\t", start="", end=""):
    return "".join(start + separator.join(map(str, row)) + end + "\n" for row in values)


@pytest.mark.parametrize(
    "text",
    [
        "#1\t#2\t#3\t#4\t#5\t#6\n" + lines(VALUES),
        "File\tSub-brick\t" + "Mean_1  \t" * 6 + "\n" + lines(VALUES, start="a.nii.gz\t0[?]\t"),
        "# made by 3dmaskave\n# on 3 May\n" + lines(VALUES, "   ", start="  "),
        "\ufeffTime series 2024\n\n" + lines(VALUES, ",", end=",") + ",,,,,,\n\n",
        "time,a,b,c,d,e,f\n" + lines(np.column_stack([0.8 * np.arange(40), VALUES]), ","),
    ],
    ids=["C-PAC", "Athena", "AFNI", "spreadsheet", "seconds"],
)
def test_only_the_numbers_are_data(tmp_path, text):
    (tmp_path / "a.1D").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(read_array(tmp_path / "a.1D").values, VALUES)


@pytest.mark.parametrize("first", [[0] * 6, [1, 0, 0, 0, 0, 0], [np.nan] * 6, [3.0, 1.0, 4.0, 5.0, 9.0, 2.0]])
def test_a_first_time_point_is_not_taken_for_a_header(tmp_path, first):
    (tmp_path / "a.tsv").write_text(lines([first]) + lines(VALUES))
    np.testing.assert_array_equal(read_array(tmp_path / "a.tsv").values, np.vstack([first, VALUES]))


def test_whole_number_data_keep_their_first_row_and_column(tmp_path):
    values = np.random.default_rng(0).permutation(240).reshape(40, 6)
    (tmp_path / "a.txt").write_text(lines(values))
    np.testing.assert_array_equal(read_array(tmp_path / "a.txt").values, values)


@pytest.mark.parametrize("marker", ["n/a", ""])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("column", [0, 2])
def test_a_missing_column_keeps_its_place(tmp_path, marker, header, column):
    values = VALUES.copy()
    values[:, column] = np.nan
    pd.DataFrame(values).to_csv(tmp_path / "a.tsv", sep="\t", na_rep=marker, index=False, header=header)
    np.testing.assert_array_equal(read_array(tmp_path / "a.tsv").values, values)


def test_mat_files_need_a_name_only_when_they_hold_several_tables(tmp_path):
    savemat(tmp_path / "a.mat", {"signals": VALUES, "TR": 2.0, "who": "x"})
    np.testing.assert_array_equal(read_array(tmp_path / "a.mat").values, VALUES)
    savemat(tmp_path / "a.mat", {"signals": VALUES, "raw": 2 * VALUES})
    with pytest.raises(SubjectError, match=r"signals, raw.*`variable`"):
        read_array(tmp_path / "a.mat")
    np.testing.assert_array_equal(read_array(tmp_path / "a.mat", "raw").values, 2 * VALUES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "is empty|no table"),
        ("a.txt", b"only\nwords\n", "no table"),
        ("a.txt", b"1.5 2.5 3.5\n1.1 2.7 3.2\n4.5 5.5\n", "Line 3.*differ in length"),
        ("a.csv", b"1.5,2.5,3.5\n1.1,oops,3.2\n4.5,5.5,1.2\n", "Line 2.*'oops'"),
        ("a.csv", b"a,b,c\n#DIV/0!,2.5,3.5\n1.1,2.2,3.2\n4.5,5.5,1.2\n", "Line 2.*'#DIV/0!'"),
        ("a.tsv", b"1.5\t2,500\t3.5\n1.1\t2.2\t3.2\n", "Line 1.*'2,500'"),
        ("a.txt.gz", gzip.compress(lines(VALUES).encode())[:-30], "damaged"),
        ("a.npy", b"not an array", "damaged"),
        ("a.mat", b"not an array", "damaged"),
        ("a.txt", lines(VALUES).encode("utf-16"), "UTF-8"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_at_the_site_only(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SubjectError, match=message) as caught:
        read_array(tmp_path / name)
    assert str(tmp_path / name) in str(caught.value)
    assert name not in caught.value.cause


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(SubjectError, match="Python objects"):
        read_array(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.txt"])
def test_too_many_numbers_are_refused(folder, monkeypatch, name):
    monkeypatch.setattr(arrays, "MAX_VALUES", VALUES.size - 1)
    savemat(folder.path / name, {"x": VALUES}) if name == "a.mat" else folder.write(name, VALUES)
    with pytest.raises(SubjectError, match="more than 239 numbers"):
        read_array(folder.path / name)
