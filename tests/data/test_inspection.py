import numpy as np
import pytest

from federated.data.loading import load_cohort
from federated.errors import SubjectError
from tests.site_files import ATLAS, pearson, series


def test_the_cohort_is_ready_for_the_solver(folder):
    folder.subjects(3)
    cohort = folder.load()
    assert cohort.features.dtype == np.float32 and cohort.features.flags.c_contiguous
    assert cohort.labels.tolist() == [-1, 1, -1]
    np.testing.assert_allclose(cohort.features, [pearson(series(i)) for i in (1, 2, 3)], atol=1e-6)


def test_short_and_mostly_flat_scans_are_left_out(folder):
    folder.subjects(5)
    folder.write("scans/1.npy", series(1, 29))
    folder.write("scans/2.npy", series(2) * [1, 1, 0, 0, 0, 0])
    folder.write("scans/3.npy", series(3) * [1, 1, 1, 1, 0, np.nan])
    folder.write("scans/4.npy", series(4) * 0)
    cohort = folder.load()
    assert cohort.excluded == {"too many flat regions": 2, "scan too short": 1}
    assert (cohort.ids, cohort.with_flat_regions) == (("3", "5"), 1)
    assert np.isfinite(cohort.features).all()


def test_blank_volumes_are_censored(folder):
    folder.table([1])
    folder.write("scans/1.npy", np.insert(series(1), [0, 7, 7], np.nan, axis=0))
    np.testing.assert_allclose(folder.load().features, [pearson(series(1))], atol=1e-6)


@pytest.mark.parametrize(("labels", "kept"), [([1, 0, 1], ("1", "2")), ([1, 0, 0], ("2",))])
def test_one_scan_under_two_ids(folder, labels, kept):
    folder.subjects(3, dx=labels)
    (folder.path / "scans/3.npy").unlink()
    folder.write("scans/3.txt", series(1).T)
    assert folder.load().ids == kept
    assert load_cohort(folder.settings(), ATLAS, None, workspace=None, labelled=False).ids == ("1", "2", "3")


def test_all_faults_are_reported_at_once_and_their_cause_names_nobody(folder):
    ids = [f"patient{i}77" for i in range(5)]
    folder.table(ids, dx=[0, 1, 0, 1, "rare disease"])
    for name, content in zip(ids, [series(0), "1 2\n3\n", series(2, regions=5), "", series(4)], strict=True):
        folder.write(f"scans/{name}.txt", content)
    with pytest.raises(SubjectError) as caught:
        folder.load()
    assert len(str(caught.value).splitlines()) == 4
    for secret in ("patient", "77", "rare", "Line", str(folder.path)):
        assert secret in str(caught.value) and secret not in caught.value.cause
    assert folder.listing().count("needs fixing") == 4


def test_the_listing_holds_no_formula(folder):
    folder.subjects(1)
    folder.table([1, "=1+1"])
    folder.load()
    assert "\n'=1+1," in folder.listing()
