import json
import tracemalloc

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import from_matvec
from nilearn import signal
from nilearn.maskers import NiftiLabelsMasker, NiftiSpheresMasker

from federated.atlas import Atlas, load_atlas
from federated.data.readers import nifti
from federated.data.readers.nifti import RegionSignals
from federated.errors import InputError, SubjectError
from tests.site_files import pearson, save_image

AFFINE = from_matvec(np.diag([-3.0, 3, 3]), [18, -21, -15])
SPHERES = Atlas(np.array([[9.0, -9, 0], [-9, -9, 0], [9, 9, 0], [-8.2, 10.4, 1.3]]))
BOLD = "prep/sub-01/func/sub-01_task-rest_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz"
CONFOUNDS = "prep/sub-01/func/sub-01_task-rest_desc-confounds_timeseries.tsv"


def noise(volumes=60, seed=0):
    return np.random.default_rng(seed).normal(500, 20, (13, 15, 11, volumes)).astype(np.float32)


def nilearns_spheres(path):
    return NiftiSpheresMasker(SPHERES.centres, radius=6, standardize=None, dtype="float64").fit_transform(
        path
    )


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("stored", ["<f4", ">f8", "<i2"])
def test_spheres_agree_with_nilearn(tmp_path, monkeypatch, name, stored):
    monkeypatch.setattr(nifti, "_CHUNK_BYTES", 60_000)
    header = nibabel.Nifti1Header(endianness=stored[0])
    header.set_data_dtype(stored)
    nibabel.Nifti1Image(noise(), AFFINE, header).to_filename(tmp_path / name)
    found = RegionSignals(SPHERES, 6).read(tmp_path / name).values
    np.testing.assert_allclose(found, nilearns_spheres(tmp_path / name), rtol=1e-6)


def test_the_papers_sphere_has_33_voxels():
    assert nifti._spheres(SPHERES.centres[:3], 6, (13, 15, 11), AFFINE).sizes.tolist() == [33] * 3


def test_parcels_on_another_grid_agree_with_nilearn(tmp_path):
    labels = np.random.default_rng(1).choice([0, 3, 7, 20], (20, 24, 18)).astype(np.int16)
    image = save_image(tmp_path / "atlas.nii.gz", labels, from_matvec(2 * np.eye(3), [-18.5, -22.5, -14.5]))
    scan = save_image(tmp_path / "a.nii", noise(), AFFINE)
    found = RegionSignals(load_atlas(image), 6).read(scan).values
    np.testing.assert_allclose(
        found, NiftiLabelsMasker(image, standardize=None).fit_transform(scan), rtol=1e-5
    )


@pytest.fixture
def confounds(folder):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.standard_normal((60, 4)), columns=["trans_x", "trans_y", "csf", "unused"])
    table["csf_derivative1"] = table.csf.diff()
    table["framewise_displacement"] = np.where(np.isin(range(60), [20, 21, 45]), 0.9, 0.1)
    table.loc[0, "framewise_displacement"] = np.nan
    folder.table(["sub-01"])
    save_image(folder.path / BOLD, noise() + 30 * table.csf.to_numpy(np.float32), AFFINE)
    save_image(folder.path / BOLD.replace("MNI152NLin2009cAsym", "T1w"), noise(5), AFFINE)
    write_confounds(folder, table)
    return table


def write_confounds(folder, table):
    table.to_csv(folder.path / CONFOUNDS, sep="\t", na_rep="n/a", index=False)


def load(folder, atlas=SPHERES, **changes):
    return folder.load(atlas, **{"kind": "nifti", "files": "prep"} | changes)


@pytest.mark.parametrize("filters", [{}, {"detrend": True}, {"high_pass": 0.01, "low_pass": 0.1}])
@pytest.mark.parametrize("max_fd", [None, 0.5])
def test_a_derivatives_folder_is_cleaned_as_nilearn_cleans_it(folder, confounds, filters, max_fd):
    expected = signal.clean(
        nilearns_spheres(folder.path / BOLD),
        confounds=confounds[["trans_x", "trans_y", "csf", "csf_derivative1"]].bfill().to_numpy(copy=True),
        sample_mask=np.flatnonzero(~(confounds.framewise_displacement > 0.5)) if max_fd else None,
        t_r=2.0,
        standardize=None,
        **{"detrend": False} | filters,
    )
    cohort = load(folder, confounds=["trans_?", "csf*"], max_fd=max_fd, **filters)
    np.testing.assert_allclose(cohort.features, [pearson(expected)], atol=1e-5)


def test_a_censored_volume_leaves_no_trace_after_filtering(folder, confounds):
    confounds.loc[[0, 14, 59], "framewise_displacement"] = 0.9
    confounds["non_steady_state_outlier00"] = (confounds.index == 1).astype(int)
    write_confounds(folder, confounds)
    found = []
    for spike in (0, 1e4):
        values = noise()
        values[..., [0, 1, 14, 20, 21, 45, 59]] += spike
        save_image(folder.path / BOLD, values, AFFINE)
        found.append(load(folder, max_fd=0.5, low_pass=0.1, cache=False).features)
    np.testing.assert_allclose(*found, atol=1e-6)


def test_the_cache_notices_confounds_and_the_sidecar(folder, confounds):
    first = load(folder, confounds="csf", low_pass=0.1).features
    write_confounds(folder, confounds.assign(csf=confounds.unused))
    second = load(folder, confounds="csf", low_pass=0.1).features
    folder.write(BOLD.replace(".nii.gz", ".json"), json.dumps({"RepetitionTime": 1.0}))
    third = load(folder, confounds="csf", low_pass=0.1).features
    assert not np.allclose(first, second) and not np.allclose(second, third)
    np.testing.assert_array_equal(third, load(folder, confounds="csf", low_pass=0.1, t_r=1).features)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"confounds": "white_matter"}, "no column 'white_matter'"),
        ({"low_pass": 10}, "limit is 0.25 Hz"),
        ({"low_pass": 0.1, "t_r": 2000}, "t_r, in seconds"),
        ({"max_fd": 0.05}, "scan too short"),
        ({"atlas": None}, "need an atlas"),
        ({"atlas": Atlas(SPHERES.centres + 100)}, "does not overlap the atlas"),
        ({"files": "prep/sub-{id}/func/*T1w*"}, "not in MNI space"),
        ({"files": "prep/sub-{id}/func/*MNI*", "kind": "timeseries"}, 'kind = "nifti"'),
    ],
)
def test_settings_that_do_not_fit_the_scan(folder, confounds, changes, message):
    with pytest.raises(InputError, match=message):
        load(folder, **changes)


def test_files_that_do_not_fit(folder, confounds):
    write_confounds(folder, confounds[4:])
    with pytest.raises(SubjectError, match="56 rows and the scan has 60"):
        load(folder, confounds="csf")
    (folder.path / CONFOUNDS).unlink()
    with pytest.raises(SubjectError, match="no confounds file"):
        load(folder, confounds="csf")
    whole = (folder.path / BOLD).read_bytes()
    for damaged in (whole[:-5000], whole[:-8] + bytes(8), b"text"):
        (folder.path / BOLD).write_bytes(damaged)
        with pytest.raises(SubjectError, match="damaged"):
            load(folder)
    save_image(folder.path / BOLD, noise()[..., 0], AFFINE)
    with pytest.raises(SubjectError, match="not a 4-D scan"):
        load(folder)


def test_a_region_outside_the_field_of_view_is_flat(folder, confounds):
    cohort = load(folder, Atlas(np.vstack([SPHERES.centres, [0, 0, 60]])), confounds="csf")
    assert cohort.with_flat_regions == 1
    assert cohort.features[0, :6].all() and not cohort.features[0, 6:].any()


def test_a_scan_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(nifti, "_CHUNK_BYTES", 50_000)
    values = noise(600)
    path = save_image(tmp_path / "a.nii", values, AFFINE)
    tracemalloc.start()
    RegionSignals(SPHERES, 6).read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 5
