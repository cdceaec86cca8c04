import numpy as np
import pandas as pd
import pytest

from federated.data.names import hold_ids
from federated.errors import SubjectError

IDS = ["sub-01", "sub-02", "sub-03"]
ETIV = [1512345.678901, 1398765.432109, 1654321.987654]
THICKNESS = pd.DataFrame({"lh.aparc.thickness": IDS, "lh_insula_thickness": [2.9, 3.1, 3.0], "eTIV": ETIV})
ASEG = pd.DataFrame({"Measure:volume": IDS, "Left-Caudate": [3500.5, 3300.0, 3900.0], "eTIV": np.round(ETIV)})
EXPECTED = np.column_stack([ASEG["Left-Caudate"], ETIV, THICKNESS.lh_insula_thickness])


def load(folder, aseg=ASEG, thickness=THICKNESS, save=lambda t: t.to_csv(sep="\t", index=False), **changes):
    folder.table([1, 2, 3])
    folder.write("fs/aseg.txt", save(aseg[::-1]))
    folder.write("fs/lh.txt", save(thickness))
    return folder.load(None, kind="features", files="fs/*.txt", **changes)


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(sep="\t", index=False),
        lambda table: table.to_csv(sep=" ", index=False),
        lambda table: "Exported today\n\n" + table.to_csv(sep=";", decimal=","),
        lambda table: table.T.to_csv(sep="\t", header=False),
        lambda table: table.replace("(sub-..)", r"/data/fs/\1/", regex=True).to_csv(index=False),
    ],
)
def test_each_table_has_its_own_id_column_and_a_repeated_column_counts_once(folder, save):
    cohort = load(folder, save=save)
    assert cohort.public_names == ("Left-Caudate", "eTIV", "lh_insula_thickness")
    np.testing.assert_allclose(cohort.features, EXPECTED, rtol=1e-6)


def test_two_measures_of_one_name_are_both_kept_and_can_be_told_apart(folder):
    other = THICKNESS.assign(**{"Left-Caudate": [70, 80, 75]})
    names = load(folder, thickness=other).feature_names
    assert names == ("Left-Caudate (in aseg)", "eTIV", "lh_insula_thickness", "Left-Caudate (in lh)")
    assert load(folder, thickness=other, columns=names[3]).features.tolist() == [[70], [80], [75]]


def test_tables_from_different_runs_of_a_subject_are_refused(folder):
    with pytest.raises(SubjectError, match="differ in 'eTIV' of 2") as caught:
        load(folder, ASEG.assign(eTIV=ETIV * np.array([1, 1.02, 1])))
    assert "2" not in caught.value.cause


def test_a_subject_gets_the_row_of_the_visit_that_is_kept(folder):
    folder.table([1, 2], visit=["v2", "v2"])
    folder.write("a.csv", "id,visit,a\n1,v1,5\n1,v2,6\n2,v1,7\n")
    cohort = folder.load(None, kind="features", files="a.csv")
    assert (cohort.ids, cohort.features.tolist()) == (("1",), [[6]])


@pytest.mark.parametrize(
    ("name", "ids", "holds"),
    [
        ("Caltech_0051456", ["caltech_0051456"], True),
        ("X0051456", ["51456"], True),
        ("kinship.NDARINV1", ["ndar_inv1", "ndarinv1"], True),
        ("distance to 0051456", ["51456"], True),
        ("sub-07_thickness", ["7"], True),
        ("7", ["7"], True),
        ("FNC7", ["7"], False),
        ("3rd-Ventricle", ["3"], False),
        ("lh_insula_area", ["caltech_0051456", "1"], False),
    ],
)
def test_a_name_that_holds_an_id_is_noticed(name, ids, holds):
    assert hold_ids(["eTIV", name], ids) == holds
