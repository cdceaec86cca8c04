"""CIFTI and MATLAB files."""

import tracemalloc

import h5py
import numpy as np
import pytest
from nibabel import cifti2
from nilearn import signal
from scipy import sparse
from scipy.io import savemat

from federated.atlas import load_atlas
from federated.data.readers import cifti
from federated.data.readers.arrays import read_array
from federated.errors import InputError, SubjectError
from federated.study.drafting.choice import look_inside
from tests.site_files import ATLAS, NAMED_ATLAS, NAMES, pearson, series

X = series(0)
Models = cifti2.BrainModelAxis


def parcels(names):
    return cifti2.ParcelsAxis.from_brain_models(
        [(name, Models.from_surface([i], 6, "CortexLeft")) for i, name in enumerate(names)]
    )


def save(folder, name, values, *axes):
    (path := folder.path / name).parent.mkdir(exist_ok=True)
    cifti2.Cifti2Image(values, axes).to_filename(path)
    return path


def test_parcellated_series_are_sorted_by_name_and_give_their_repetition_time(folder):
    folder.table([1])
    save(folder, "scans/1.ptseries.nii", X[:, ::-1], cifti2.SeriesAxis(0, 2.5, 40), parcels(NAMES[::-1]))
    expected = signal.clean(X.copy(), low_pass=0.1, t_r=2.5, detrend=False, standardize=None)
    np.testing.assert_allclose(
        folder.load(NAMED_ATLAS, low_pass=0.1).features[0], pearson(expected), atol=1e-5
    )
    with pytest.raises(SubjectError, match="Remove `regions_in`"):
        folder.load(regions_in="rows")
    with pytest.raises(SubjectError, match="parcellated already"):
        folder.load(kind="nifti")


def test_parcellated_matrices(folder):
    folder.table([1])
    path = save(folder, "scans/1.pconn.nii", np.corrcoef(X[:, ::-1].T), *[parcels(NAMES[::-1])] * 2)
    np.testing.assert_allclose(
        folder.load(NAMED_ATLAS, kind="correlation").features[0], pearson(X), atol=1e-6
    )
    for damaged in (path.read_bytes()[:-8], path.read_bytes().replace(b"<Parcel ", b"<Parcel<"), b"text"):
        path.write_bytes(damaged)
        with pytest.raises(SubjectError, match="damaged"):
            folder.load(kind="correlation")


def models(left, mesh=300):
    voxels = Models.from_mask(np.ones((3, 4, 5), bool), "ThalamusLeft", np.diag([2.0, 2, 2, 1]))
    return Models.from_surface(left, mesh, "CortexLeft") + voxels


@pytest.fixture
def dense(folder):
    """An atlas of every vertex, and a scan that lacks the first 50 and lists the others backwards."""
    rng = np.random.default_rng(0)
    labels = np.r_[rng.choice([0, 9, 2, 5], 300), rng.choice([30, 31], 60)]
    table = {
        key: (f"area {'abcdef'[i]}" if key else "???", (0, 0, 0, 1))
        for i, key in enumerate(np.unique(labels))
    }
    path = save(
        folder, "a.dlabel.nii", labels[None] * 1.0, cifti2.LabelAxis(["a"], [table]), models(np.arange(300))
    )
    vertices = np.arange(299, 49, -1)
    own, values = labels[np.r_[vertices, 300:360]], rng.normal(500, 20, (8000, 310)).astype(np.float32)
    values[:, 7] = np.nan
    save(folder, "scans/1.dtseries.nii", values, cifti2.SeriesAxis(0, 0.8, 8000), models(vertices))
    folder.table([1])
    means = [np.nanmean(values[:, own == key], axis=1, dtype=float) for key in (2, 5, 9, 30, 31)]
    return load_atlas(path), np.transpose(means)


def test_dense_series_are_averaged_in_pieces(folder, dense, monkeypatch):
    monkeypatch.setattr(cifti, "_CHUNK_BYTES", 500_000)
    atlas, means = dense
    np.testing.assert_allclose(folder.load(atlas, kind="nifti").features[0], pearson(means), atol=1e-5)
    tracemalloc.start()
    found = cifti.parcel_means(folder.path / "scans/1.dtseries.nii", atlas)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found.values, means, rtol=1e-12)
    assert peak < 8000 * 310 * 4 / 2


def test_a_dense_scan_needs_an_atlas_of_its_own_mesh(folder, dense):
    with pytest.raises(SubjectError, match=r"\.dlabel\.nii"):
        folder.load(ATLAS, kind="nifti")
    with pytest.raises(InputError, match="without labels"):
        load_atlas(folder.path / "scans/1.dtseries.nii")
    save(
        folder,
        "scans/1.dtseries.nii",
        series(0, 40, 160),
        cifti2.SeriesAxis(0, 2, 40),
        models(range(100), 100),
    )
    with pytest.raises(SubjectError, match="different meshes"):
        folder.load(dense[0], kind="nifti")


def test_a_table_beside_a_cifti_atlas_gives_it_centres(folder, dense):
    assert dense[0].centres is None
    folder.write("a.tsv", "index\tx\ty\tz\n" + "".join(f"{key}\t{key}\t0\t1\n" for key in (31, 30, 9, 5, 2)))
    assert load_atlas(folder.path / "a.dlabel.nii").centres[:, 0].tolist() == [2, 5, 9, 30, 31]


def test_parcel_means_are_connectome_workbenchs(shared):
    stem = shared / "formats/Conte69.MyelinAndCorrThickness.32k_fs_LR"
    atlas = load_atlas(shared / "formats/Conte69.parcellations_VGD11b.32k_fs_LR.dlabel.nii")
    theirs = read_array(stem.with_name(f"{stem.name}.ptseries.nii"))
    ours = cifti.parcel_means(stem.with_name(f"{stem.name}.dtseries.nii"), atlas)
    assert atlas.names == theirs.headers[0]
    np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-6)


def save_hdf5(path, variables):
    def fill(group, fields):
        for name, value in fields.items():
            if isinstance(value, dict):
                fill(item := group.create_group(name), value)
            else:
                item = group.create_dataset(name, data=np.atleast_2d(value).T)
            kind = "struct" if isinstance(value, dict) else item.dtype.name.replace("float64", "double")
            item.attrs["MATLAB_class"] = np.bytes_(kind)

    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file, variables)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("write", [savemat, save_hdf5])
def test_matlab_arrays_of_any_version_and_type(tmp_path, write):
    path, whole = tmp_path / "a.mat", (1000 * X).astype(np.int16)
    write(path, {"signals": whole, "TR": 2.0})
    np.testing.assert_array_equal(read_array(path).values, whole)
    write(path, {"signals": whole, "run": {"motion": X}})
    with pytest.raises(SubjectError, match=r"run\.motion.*`variable`"):
        read_array(path)
    np.testing.assert_array_equal(read_array(path, "run.motion").values, X)


def test_a_sparse_matlab_array(tmp_path):
    savemat(tmp_path / "a.mat", {"counts": sparse.csc_matrix(np.triu(X[:6]))})
    np.testing.assert_array_equal(read_array(tmp_path / "a.mat").values, np.triu(X[:6]))


def test_what_matlab_itself_wrote(shared):
    path = shared / "formats/matlab_v7.3.mat"
    assert read_array(path, "data.arr_two_three").values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert np.argwhere(read_array(path, "data.sparse_").values).tolist() == [[1, 4], [3, 7]]
    with pytest.raises(SubjectError, match="real numbers"):
        read_array(path, "data.complex_")


def test_conns_matrix_has_further_targets(folder):
    z = np.arctanh(np.corrcoef(np.c_[X, series(1)[:, 0]].T) - np.eye(7)) + np.diag([np.nan] * 7)
    names = np.array([f"atlas.{name}" for name in (*NAMES, "Grey Matter")], dtype=object)
    folder.table([1])
    (folder.path / "scans").mkdir()
    savemat(
        path := folder.path / "scans/1.mat", {"Z": z[:6], "names": names[:6], "names2": names, "DOF": 38.0}
    )
    assert look_inside([path]).kind == "fisher_z"
    np.testing.assert_allclose(folder.load(NAMED_ATLAS, kind="fisher_z").features[0], pearson(X), atol=1e-6)
