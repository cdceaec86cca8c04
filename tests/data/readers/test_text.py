"""Headers, margins, blank rows and orientation of text files, each against the numbers that were written."""

import numpy as np
import pandas as pd
import pytest
from nilearn import signal

from federated.atlas import Atlas
from federated.data.readers import text as reader
from federated.data.readers.arrays import read_array
from federated.errors import SubjectError
from tests.site_files import ATLAS, CENTRES, NAMED_ATLAS, NAMES, edges, pearson, series

X, LABELS = series(0), NAMED_ATLAS.labels
FILTER = {"low_pass": 0.1, "t_r": 2.0}


def text(*rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def load(folder, content, atlas=ATLAS, name="1.txt", **changes):
    folder.table([1])
    folder.write(f"scans/{name}", content)
    return folder.load(atlas, **changes).features[0]


@pytest.mark.parametrize("atlas", [None, NAMED_ATLAS])
@pytest.mark.parametrize(
    "content",
    [
        text(NAMES, LABELS, *X),
        text(NAMES, range(1, 7), *X),
        text(NAMES, map(float, LABELS), *X),
        text(LABELS, NAMES, *X),
        text("AABBCC", NAMES, LABELS, *X),
        text(["", *NAMES], ["", *LABELS], *([t, *row] for t, row in enumerate(X))),
        text(["volume", "time", *NAMES], *([t, round(0.72 * t, 1), *row] for t, row in enumerate(X))),
        text(*([name, label, *row] for name, label, row in zip(NAMES, LABELS, X.T, strict=True))),
        text(*([label, name, *row] for name, label, row in zip(NAMES, LABELS, X.T, strict=True))),
        text(*(["", *row] for row in X)),
        text(*(["", "", *row, ""] for row in X), separator=","),
        text(NAMES, *(["", *row] for row in X)),
        text(["A title"], ["", *NAMES], *(["", *row] for row in X), separator=";"),
        text(*(["", name, *row] for name, row in zip(NAMES, X.T, strict=True))),
        text([*NAMES, "time"], *([*row, 2.0 * t] for t, row in enumerate(X))),
    ],
    ids=range(15),
)
def test_names_numbers_and_margins_are_not_data(folder, content, atlas):
    np.testing.assert_allclose(load(folder, content, atlas), pearson(X), atol=1e-6)


def test_an_empty_first_column_is_a_region_where_the_other_files_have_it(folder):
    folder.table([1, 2])
    folder.write("scans/1.txt", text(*(["", *row[1:]] for row in X)))
    folder.write("scans/2.txt", series(2))
    np.testing.assert_allclose(
        folder.load(None).features[0], pearson(X) * (np.tril_indices(6, -1)[1] > 0), atol=1e-6
    )
    folder.write("scans/2.txt", text(*(["", *row[1:]] for row in series(2))))
    np.testing.assert_allclose(
        folder.load(None).features[0], pearson(X[:, 1:]), atol=1e-6
    )  # not the cached one


@pytest.mark.parametrize("marker", ["", "n/a", 0, -999, None])
def test_censored_volumes_are_bridged_however_they_are_marked(folder, marker):
    x, kept = series(1, 80), np.setdiff1d(range(80), [*range(20, 28), 50])
    expected = signal.clean(x.copy(), sample_mask=kept, detrend=False, standardize=None, **FILTER)
    if marker is None:  # taken out, as only the index shows
        content = pd.DataFrame(x).iloc[kept].to_csv()
    else:
        content = text(*(row if t in kept else [marker] * 6 for t, row in enumerate(x)), separator=",")
    np.testing.assert_allclose(load(folder, content, **FILTER), pearson(expected), atol=1e-5)


def test_empty_lines_are_asked_about_only_where_they_matter(folder):
    content = text(*X[:20], [], *X[20:])
    np.testing.assert_allclose(load(folder, content), pearson(X), atol=1e-6)
    with pytest.raises(SubjectError, match="empty lines"):
        load(folder, content, **FILTER)
    double_spaced = load(folder, text(*X).replace("\n", "\n\n"), **FILTER)
    np.testing.assert_array_equal(double_spaced, load(folder, text(*X), **FILTER))


@pytest.mark.parametrize("shape", [(50, 40), (40, 50)])
def test_without_proof_the_orientation_is_asked_for(folder, shape):
    with pytest.raises(SubjectError, match="regions_in"):
        load(folder, pd.DataFrame(series(0, *shape)).to_csv(index=False), None)


@pytest.mark.parametrize("name", ["ROI_{}", "#{}", "t{}", "volume {}"])
def test_a_header_can_say_what_it_counts(folder, name):
    x = series(0, 50, 40)
    found = load(folder, text([name.format(i) for i in range(40)], *x), None)
    np.testing.assert_allclose(found, pearson(x.T if name[0] in "tv" else x), atol=1e-6)


def test_an_atlas_as_large_as_a_filtered_scan_is_long_proves_nothing(folder):
    smooth = np.cumsum(series(0, 50, 40), axis=0)
    with pytest.raises(SubjectError, match="has 40 and the atlas has 50"):
        load(folder, smooth, Atlas(series(0, 50, 3)))


SCHAEFER = [f"7Networks_{side}_{part}" for side in ("LH", "RH") for part in ("Vis_1", "Vis_2", "Cont_1")]
SIDES = np.abs(CENTRES) * [[-1], [-1], [-1], [1], [1], [1]] * 3


@pytest.mark.parametrize(
    ("header", "atlas", "message"),
    [
        ([f"1{name}" for name in SCHAEFER], Atlas(CENTRES, tuple(SCHAEFER)), "other regions"),
        ([*NAMES[:5], "Pons"], NAMED_ATLAS, "Region 6 is 'Pons'"),
        ([*LABELS[:5], 9110], NAMED_ATLAS, "Region 6 is 9110"),
        ([f"Mean_{n}" for n in (1, 3, 4, 6, 7, 8)], NAMED_ATLAS, "label numbers"),
        (SCHAEFER[::-1], Atlas(SIDES), "hemisphere"),
    ],
    ids=range(5),
)
def test_a_header_that_contradicts_the_atlas(folder, header, atlas, message):
    with pytest.raises(SubjectError, match=message):
        load(folder, text(header, *X), atlas)


@pytest.mark.parametrize(
    "spell", [lambda n: n[10:], lambda n: f"X{n}".replace("_", "."), lambda n: f"{n}_ROI"]
)
def test_other_spellings_of_the_atlass_names(folder, spell):
    content = text([spell(name) for name in SCHAEFER[::-1]], *X[:, ::-1])
    np.testing.assert_allclose(load(folder, content, Atlas(CENTRES, tuple(SCHAEFER))), pearson(X), atol=1e-6)


def netcc(order, names):
    r = np.corrcoef(X[:, order].T)
    head = [["# 6  # Number of network ROIs"], ["# 2  # Number of netcc matrices"], ["# WITH_ROI_LABELS"]]
    labels = [f" {LABELS[i]:10} " for i in order]
    return text(*head, [names[i] for i in order], labels, ["# CC"], *r, ["# PC"], *r / 2 + np.eye(6) / 2)


@pytest.mark.parametrize("names", [NAMES, [f"{label:05}" for label in LABELS]])
def test_afnis_matrices(folder, names):
    content, options = netcc([3, 0, 1, 5, 4, 2], names), {"name": "1.netcc", "kind": "correlation"}
    np.testing.assert_allclose(load(folder, content, NAMED_ATLAS, **options), pearson(X), atol=1e-6)
    found = load(folder, content, NAMED_ATLAS, variable="PC", **options)
    np.testing.assert_allclose(found, pearson(X) / 2, atol=1e-6)
    with pytest.raises(SubjectError, match="Its matrices are: CC, PC"):
        load(folder, content, variable="FZ", **options)
    with pytest.raises(SubjectError, match="differ in size"):
        load(folder, content.rsplit("\n", 2)[0], variable="PC", **options)


COUNTS = np.triu(np.random.default_rng(0).integers(1, 4000, (6, 6)), 1)


@pytest.mark.parametrize(
    "content",
    [
        text(*COUNTS),
        text(*(["", *row] for row in COUNTS + COUNTS.T)),
        pd.DataFrame(COUNTS.T, LABELS, LABELS).to_csv(),
        pd.DataFrame(np.where(COUNTS, COUNTS, np.nan)).to_csv(),
        text(NAMES, range(1, 7), *COUNTS),
    ],
    ids=range(5),
)
def test_counts_are_told_from_labels(folder, content):
    np.testing.assert_array_equal(load(folder, content, None, kind="matrix"), edges(COUNTS.T))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            text(*([f"{n:,}".replace(",", ".") for n in row] for row in COUNTS), separator=";"),
            "unclear number",
        ),
        (
            text(*(row[:i] for i, row in enumerate(COUNTS.T))),
            "lack its diagonal",
        ),
        (
            pd.DataFrame(np.where(COUNTS, COUNTS, np.nan)).to_csv(header=False, index=False),
            "lack its diagonal",
        ),
    ],
    ids=["thousands", "ragged", "blank"],
)
def test_counts_that_can_be_read_in_two_ways(folder, content, message):
    with pytest.raises(SubjectError, match=message):
        load(folder, content, None, kind="matrix")


def test_one_clear_decimal_comma_settles_the_whole_file(folder):
    values = (X * 30 + 200).round(3)
    values[0, 0] = 0.5
    content = text(*([f"{value:.3f}".replace(".", ",") for value in row] for row in values))
    np.testing.assert_array_equal(read_array(folder.write("a.tsv", content)).values, values)


@pytest.mark.parametrize("seed", range(60))
def test_the_quick_reader_agrees_with_the_general_one(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    values = rng.standard_normal(rng.integers(14, 30, 2)) * 10.0 ** rng.integers(-8, 8)
    values[:, 3] = pick(values[:, 3], np.nan)
    separator, digits = pick(",", "\t", ";", " "), pick("%r", "%.18e", "%16.7e", "%.12f")
    rows = [[digits % value for value in row] for row in values.tolist()]
    header = pick(None, "#{}", "{}", '"area {}"')
    rows = ([[header.format(i) for i in range(values.shape[1])]] if header else []) + rows
    if index := pick(None, "{}", "scan{}"):
        rows = [[index.format(i) if i or not header else "name", *row] for i, row in enumerate(rows)]
    ending = pick("\n", "\r\n", f"{separator}\n")
    (path := tmp_path / "a.txt").write_text(text(*rows, separator=separator).replace("\n", ending))
    quick, general = reader._read_plain(path), reader._read_any(path, None)
    np.testing.assert_array_equal(quick.values, [[float(digits % v) for v in row] for row in values.tolist()])
    np.testing.assert_array_equal(quick.values, general.values)
    assert (quick.headers, quick.indexes) == (general.headers, general.indexes)


@pytest.mark.parametrize("cell", ["nan", "-nan", "NaN", "n/a"])
def test_the_quick_reader_knows_each_way_of_writing_no_value(tmp_path, cell):
    rows = series(0, 20, 20).tolist()
    rows[9][9] = cell
    (tmp_path / "a.tsv").write_text(text(*rows))
    assert np.argwhere(np.isnan(read_array(tmp_path / "a.tsv").values)).tolist() == [[9, 9]]


@pytest.mark.parametrize("cell", ["", "1,5", "+1.", "1\t2", "true", "[1,2]", '"2"', "1e999", "1 2"])
@pytest.mark.parametrize("digits", ["%.6f", "%.18e"])
def test_the_quick_reader_leaves_anything_unusual(tmp_path, cell, digits):
    rows = [[digits % value for value in row] for row in series(0, 20, 20)]
    rows[9][9] = cell
    (tmp_path / "a.tsv").write_text(text(*rows))
    assert reader._read_plain(tmp_path / "a.tsv") is None
