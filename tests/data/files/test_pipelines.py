"""The files that fMRIPrep and XCP-D write beside a scan, and what images say of themselves."""

import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn import signal

from federated.atlas import load_atlas
from federated.errors import InputError, SubjectError
from tests.site_files import ATLAS, NAMES, pearson, save_image, series

X, STEM = series(0, 90), "prep/sub-1/func/sub-1_task-rest_run-1"
SCAN = f"{STEM}_space-fsLR_atlas-Toy_stat-mean_timeseries.tsv"
AFFINE, WHICH = np.diag([4.0, 4, 4, 1]), np.indices((6, 2, 2))[0]


def cleaned(**options):
    return pearson(signal.clean(X.copy(), detrend=False, standardize=None, **options))


def table(folder, name, values, columns):
    folder.table([1])
    folder.write(name, pd.DataFrame(values, columns=columns).to_csv(sep="\t", index=False))


@pytest.mark.parametrize("taken_out", [False, True])
@pytest.mark.parametrize("filters", [{}, {"low_pass": 0.1, "t_r": 2.0}])
def test_xcp_ds_outliers_are_censored(folder, taken_out, filters):
    moved = np.isin(range(90), [*range(30, 40), 70])
    table(folder, SCAN, X[~moved] if taken_out else X + 50 * moved[:, None], NAMES)
    table(folder, STEM.replace("run-1", "run-2") + "_outliers.tsv", ~moved * 1, ["framewise_displacement"])
    folder.load(files="prep", **filters)  # the cache must notice the new file
    table(folder, f"{STEM}_outliers.tsv", np.c_[moved, ~moved] * 1, ["framewise_displacement", "exact_40"])
    found = folder.load(files="prep", entities={"seg": "Toy"}, **filters).features[0]
    np.testing.assert_allclose(found, cleaned(sample_mask=np.flatnonzero(~moved), **filters), atol=1e-5)
    table(folder, f"{STEM}_outliers.tsv", moved[5:] * 1, ["framewise_displacement"])
    with pytest.raises(SubjectError, match="differ in length"):
        folder.load(files="prep")


def test_columns_that_fmriprep_writes_only_if_needed(folder):
    table(folder, SCAN, X, NAMES)
    table(folder, f"{STEM}_desc-confounds_timeseries.tsv", series(1, 90, 1), ["csf"])
    found = folder.load(files="prep", confounds=["csf", "cosine*", "motion_outlier*", "cosine0?"]).features[0]
    np.testing.assert_allclose(found, cleaned(confounds=series(1, 90, 1)), atol=1e-5)
    np.testing.assert_allclose(
        folder.load(files="prep", confounds="cosine*").features[0], pearson(X), atol=1e-6
    )
    with pytest.raises(SubjectError, match="no column 'cosin_"):
        folder.load(files="prep", confounds="cosin_*")


@pytest.fixture
def filtered(folder):
    """Writes a scan with this step and code for its unit in the header, and loads it with a filter."""
    atlas = load_atlas(save_image(folder.path / "atlas.nii", WHICH + 1.0, AFFINE))
    folder.table([1])
    (folder.path / STEM).parent.mkdir(parents=True)

    def load(step, unit=8):
        image = nibabel.Nifti1Image(X.T[WHICH], AFFINE)
        image.header["pixdim"][4], image.header["xyzt_units"] = step, 2 + unit
        image.to_filename(folder.path / f"{STEM}_space-MNI152NLin6Asym_bold.nii")
        return folder.load(atlas, files="prep", kind="nifti", low_pass=0.1).features[0]

    return load


def test_the_nearest_sidecar_that_applies_gives_the_repetition_time(folder, filtered):
    with pytest.raises(SubjectError, match=r"1 s.*Set t_r"):
        filtered(1)
    for name, stated, t_r in [
        ("prep/task-rest_bold.json", {"RepetitionTime": 2}, 2),
        ("prep/sub-1/sub-1_task-nback_bold.json", {"RepetitionTime": 0.5}, 2),
        ("prep/sub-1/sub-1_task-rest_sbref.json", {"RepetitionTime": 0.5}, 2),
        (f"{STEM}_space-MNI152NLin6Asym_bold.json", {"SkullStripped": False}, 2),
        ("prep/sub-1/sub-1_bold.json", {"RepetitionTime": 3}, 3),
    ]:
        folder.write(name, json.dumps(stated))
        np.testing.assert_allclose(filtered(1), cleaned(low_pass=0.1, t_r=t_r), atol=1e-5)


@pytest.mark.parametrize(("step", "unit"), [(2, 8), (2000, 16), (2, 0), (2000, 0), (2, 56)])
def test_any_unit_of_time(filtered, step, unit):
    np.testing.assert_allclose(filtered(step, unit), cleaned(low_pass=0.1, t_r=2.0), atol=1e-5)


def test_a_label_image_without_a_position_is_not_placed_by_a_guess(tmp_path):
    nibabel.Nifti1Image(WHICH + 1.0, None).to_filename(path := tmp_path / "a.nii")
    with pytest.raises(InputError, match="no position"):
        load_atlas(path)
    with pytest.raises(InputError, match="no position"):
        load_atlas(ATLAS, networks=path)
