"""Several header rows, label numbers above whole numbers, and columns that are no regions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from federated.atlas import Atlas
from federated.data.connectomes.regions import digest
from federated.errors import InputError
from tests.site_files import NAMED_ATLAS, NAMES, pearson, series

PARTS = [(side, network, n) for side in ("LH", "RH") for network, n in (("Vis", 1), ("Vis", 2), ("Mot", 1))]
JOINED = tuple("_".join(map(str, parts)) for parts in PARTS)
SIDED = Atlas(np.array([[x, y, 0.0] for x in (-30, 30) for y in (0, 20, 40)]), names=JOINED)
SAME, SWAPPED, MIXED = [0, 1, 2, 3, 4, 5], [3, 4, 5, 0, 1, 2], [4, 0, 5, 2, 1, 3]
TWO = [(side, f"{network}_{n}") for side, network, n in PARTS]


def table(seed, parts, order):
    return pd.DataFrame(series(seed), columns=pd.MultiIndex.from_tuples(parts)).iloc[:, order]


def merged(frame):
    top, rest = frame.to_csv(index=False).split("\n", 1)
    return f"{top[:2]},,,{top[-2:]},,\n{rest}"


WRITERS = {
    "plain": lambda frame: frame.to_csv(index=False),
    "index": lambda frame: frame.rename_axis("time").to_csv(sep="\t"),
    "transposed": lambda frame: frame.T.to_csv(header=False),
    "matrix": lambda frame: frame.corr().to_csv(),
    "merged": merged,
}


def save(folder, *texts):
    folder.table(range(len(texts)))
    for i, text in enumerate(texts):
        folder.write(f"scans/{i}.csv", text)


def assert_right(cohort):
    np.testing.assert_allclose(cohort.features, [pearson(series(i)) for i in range(2)], atol=1e-5)


@pytest.mark.parametrize(
    ("writer", "parts"),
    [(writer, TWO) for writer in WRITERS]
    + [(writer, PARTS) for writer in ("plain", "merged")]
    + [("plain", [pair[::-1] for pair in TWO])],
)
def test_header_rows_name_a_region_together(folder, writer, parts):
    save(folder, *(WRITERS[writer](table(i, parts, order)) for i, order in enumerate([SAME, SWAPPED])))
    kind = "correlation" if writer == "matrix" else "timeseries"
    assert_right(folder.load(SIDED, kind=kind))
    with pytest.raises(InputError, match=r"name|order"):
        folder.load(None, kind=kind)
    for names in (None, tuple(name for _, name in TWO)):
        with pytest.raises(InputError, match="other hemisphere"):
            folder.load(replace(SIDED, names=names), kind=kind)


def test_two_rows_and_one_give_the_names_that_saved_models_hold(folder):
    one = pd.DataFrame(series(1), columns=JOINED)
    save(folder, table(0, TWO, SAME).to_csv(index=False), f"Subject 1,,today\n{one.to_csv(index=False)}")
    assert folder.load(None).names_digest == digest(JOINED)


def test_a_matrix_whose_rows_differ_in_the_lower_level_only_is_sorted(folder):
    save(folder, *(table(i, TWO, SAME).corr().iloc[[1, 0, 2, 3, 5, 4]].to_csv() for i in range(2)))
    assert_right(folder.load(SIDED, kind="correlation"))


@pytest.mark.parametrize("form", ["under names", "alone", "transposed", "matrix"])
def test_the_atlas_shows_labels_among_whole_numbers(folder, form):
    values = [np.rint(300 * series(i) + 3000).astype(int) for i in range(2)]
    if form == "matrix":
        values = [each[:6] + each[:6].T for each in values]
    frames = [pd.DataFrame(each, columns=NAMED_ATLAS.labels).iloc[:, MIXED] for each in values]
    write = {
        "under names": lambda f: ",".join(NAMES[i] for i in MIXED) + "\n" + f.to_csv(index=False),
        "alone": lambda f: f.to_csv(index=False),
        "transposed": lambda f: f.T.to_csv(header=False),
        "matrix": lambda f: f.iloc[MIXED].set_axis(f.columns).to_csv(index_label="0"),
    }
    save(folder, *map(write[form], frames))
    found = folder.load(NAMED_ATLAS, kind="matrix" if form == "matrix" else "timeseries").features
    expected = [each[np.tril_indices(6, -1)] if form == "matrix" else pearson(each) for each in values]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_shuffled_count_above_whole_numbers_needs_no_atlas(folder):
    values, order = np.rint(300 * series(0, 60, 12) + 3000).astype(int), np.roll(np.arange(12), 5)
    save(folder, pd.DataFrame(values, columns=range(1, 13)).iloc[:, order].to_csv(index=False))
    np.testing.assert_allclose(folder.load(None).features[0], pearson(values), atol=1e-5)


@pytest.mark.parametrize(
    "name", ["FD", "global_signal", "CSF", "White Matter", "rot_z_derivative1", "a_comp_cor_00", "Time (s)"]
)
def test_a_confound_is_no_region_unless_the_atlas_names_it(folder, name):
    names = (*NAMES[:2], name, *NAMES[3:])
    frames = [pd.DataFrame(series(i), columns=names) for i in range(2)]
    for writer, kind in (("plain", "timeseries"), ("transposed", "timeseries"), ("matrix", "correlation")):
        save(folder, *map(WRITERS[writer], frames))
        with pytest.raises(InputError, match="confounds or times among its regions") as refusal:
            folder.load(None, kind=kind)
        assert name in str(refusal.value)
        assert name not in refusal.value.cause
        assert_right(folder.load(replace(NAMED_ATLAS, names=names), kind=kind))


@pytest.mark.parametrize(
    "names",
    [
        ("CSF", "3rd-Ventricle", "Left-Cerebral-White-Matter", "WM-hypointensities", "Brain-Stem", "CC"),
        ("FA", "FB", "FC", "FD", "TF", "TG"),
    ],
)
def test_real_regions_with_such_names_are_kept(folder, names):
    save(folder, *(pd.DataFrame(series(i), columns=names).to_csv(index=False) for i in range(2)))
    assert_right(folder.load(None))


@pytest.mark.parametrize("header", [True, False])
def test_a_last_column_of_times_is_an_index(folder, header):
    frames = [pd.DataFrame(series(i), columns=NAMES).assign(time=0.8 * np.arange(40)) for i in range(2)]
    save(folder, *(frame.to_csv(index=False, header=header) for frame in frames))
    assert_right(folder.load(None))


@pytest.mark.parametrize(
    "header",
    [",RH,RH,LH,LH\nid,a,b,a,b", "id,RH,RH,LH,LH\n,a,b,a,b", ",RH,,LH,\nid,a,b,a,b", "id,RH,,LH,\n,a,b,a,b"],
)
def test_two_rows_name_the_columns_of_a_feature_table(folder, header):
    folder.table([1, 2])
    folder.write("table.csv", f"{header}\n1,1.5,2,3,4\n2,5,6,7,8\n")
    cohort = folder.load(None, kind="features", files="table.csv")
    assert cohort.feature_names == ("RH_a", "RH_b", "LH_a", "LH_b")
    assert cohort.features.tolist() == [[1.5, 2, 3, 4], [5, 6, 7, 8]]
