import numpy as np
import pandas as pd
import pytest

from federated.atlas import Atlas
from federated.errors import SubjectError
from tests.site_files import ATLAS, CENTRES, NAMED_ATLAS, NAMES, pearson, series

SHUFFLED = [4, 0, 5, 2, 1, 3]


def write(folder, subject, names, order=range(6)):
    folder.write(
        f"scans/{subject}.csv",
        pd.DataFrame(series(subject), columns=names).iloc[:, order].to_csv(index=False),
    )


@pytest.mark.parametrize(
    ("names", "atlas"),
    [
        (NAMES, NAMED_ATLAS),
        ([name.upper() for name in NAMES], NAMED_ATLAS),
        ([f"Mean_{label}" for label in NAMED_ATLAS.labels], NAMED_ATLAS),
        (NAMED_ATLAS.labels, NAMED_ATLAS),
        ([f"#{i}" for i in range(1, 7)], ATLAS),
        (range(6), None),
    ],
)
def test_names_put_regions_in_order(folder, names, atlas):
    folder.table([1])
    write(folder, 1, names, SHUFFLED)
    cohort = folder.load(atlas)
    np.testing.assert_allclose(cohort.features, [pearson(series(1))], atol=1e-6)
    assert not cohort.names_digest


def test_another_order_that_cannot_be_sorted_is_refused(folder):
    folder.table([1, 2, 3])
    write(folder, 1, NAMES, SHUFFLED)
    write(folder, 2, NAMES)
    write(folder, 3, NAMES)
    with pytest.raises(SubjectError, match=r"1\.csv: .*another order"):
        folder.load()
    with pytest.raises(SubjectError, match="Region 1 is 'Putamen' here and 'precuneus'"):
        folder.load(Atlas(CENTRES, names=(*NAMES[:5], NAMES[0])))


def test_sites_with_another_order_have_another_digest(folder):
    folder.table([1, 2, 3], site="abc")
    write(folder, 1, NAMES)
    write(folder, 2, NAMES)
    write(folder, 3, NAMES, SHUFFLED)
    a, b, c = (folder.load(at=site, site="site").names_digest for site in "abc")
    assert a == b != c


def test_a_region_absent_from_a_header_is_flat_unless_nobody_has_it(folder):
    folder.table([1, 2])
    write(folder, 1, NAMES, [0, 1, 3, 4, 5])
    write(folder, 2, NAMES)
    cohort = folder.load(NAMED_ATLAS)
    assert cohort.with_flat_regions == 1
    assert np.count_nonzero(cohort.features[0]) == 10
    assert cohort.features[0, -1] == pytest.approx(pearson(series(1))[-1], abs=1e-6)
    write(folder, 2, NAMES, [0, 1, 3, 4, 5])
    with pytest.raises(SubjectError, match="No file has all the atlas's regions"):
        folder.load(NAMED_ATLAS)


@pytest.mark.parametrize(
    ("atlas", "message"), [(ATLAS, "5 and the atlas has 6"), (None, "5 regions, most have 6")]
)
def test_a_subject_with_another_region_count_is_named(folder, atlas, message):
    folder.subjects(3)
    folder.write("scans/1.npy", series(1, regions=5))
    with pytest.raises(SubjectError, match=rf"1\.npy: .* It has {message}"):
        folder.load(atlas)


def test_the_atlas_shows_which_way_a_file_lies(folder):
    folder.subjects(2)
    folder.write("scans/2.npy", series(2).T)
    np.testing.assert_allclose(folder.load().features, [pearson(series(1)), pearson(series(2))], atol=1e-6)


def test_a_square_file_lies_like_the_others(folder):
    folder.table([1, 2])
    folder.write("scans/1.npy", series(1, 6).T)
    folder.write("scans/2.npy", series(2).T)
    np.testing.assert_allclose(folder.load(min_volumes=5).features[0], pearson(series(1, 6)), atol=1e-6)


@pytest.mark.parametrize(
    ("regions", "volumes", "atlas"),
    [(6, 40, None), (6, 6, ATLAS), (60, 40, None)],
    ids=["wide", "square", "tall"],
)
def test_a_doubtful_orientation_is_asked_for(folder, regions, volumes, atlas):
    smooth = np.cumsum(series(1, volumes, regions), axis=0)
    folder.table([1])
    folder.write("scans/1.npy", smooth.T)
    with pytest.raises(SubjectError, match="regions_in"):
        folder.load(atlas, min_volumes=5)
    cohort = folder.load(atlas, min_volumes=5, regions_in="rows")
    np.testing.assert_allclose(cohort.features, [pearson(smooth)], atol=1e-6)


def test_as_many_volumes_as_the_wrong_atlas_has_regions(folder):
    folder.table([1])
    write(folder, 1, NAMES)
    with pytest.raises(SubjectError, match="has 6 and the atlas has 40"):
        folder.load(Atlas(series(0, 40, 3)))
