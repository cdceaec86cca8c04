"""From files on disk to a fitted model, through the study file."""

import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec

from federated import run_study
from federated.analyses.linear.site.weights import SiteModel
from federated.atlas import load_atlas
from federated.errors import InputError
from tests.site_files import NAMES, Folder, save_image, series


def fit(folder, data, atlas="", model="lam = 0.03\ngamma = 0.03"):
    study = f"""engine = "local"
{atlas}
[data]
subjects = "subjects.csv"
id = "id"
site = "site"
label = "dx"
case = 1
control = 0
{data}
[model]
{model}
[validation]
folds = 2
"""
    return run_study(folder.write("study.toml", study), folder.path / "results")


def test_an_effect_planted_in_scans_is_found_through_the_built_in_grid(tmp_path):
    folder, rng = Folder(tmp_path), np.random.default_rng(0)
    centres = load_atlas("grid").centres
    affine, shape = from_matvec(np.diag([-9.0, 9, 9]), [72, -108, -63]), (17, 22, 17)
    positions = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    ends = [np.array([-27, 36, 18]), np.array([27, -54, 36])]
    blobs = np.any([np.linalg.norm(positions - end, axis=3) < 19 for end in ends], axis=0)
    sides = np.where(positions[..., 0] < 0, 1.0, -1.0)
    folder.table(range(32), site=["a"] * 16 + ["b"] * 16)
    for subject in range(32):
        values = rng.standard_normal((*shape, 60), dtype=np.float32)
        # Both blobs carry one signal in everybody, with opposite signs in controls.
        values[blobs] += np.outer(1 if subject % 2 else sides[blobs], rng.standard_normal(60)) * 0.7
        save_image(
            tmp_path / f"prep/sub-{subject}/func/sub-{subject}_space-MNI152NLin6Asym_bold.nii", values, affine
        )

    model = 'penalty = "graphnet"\nlam = 0.25\ngamma = 0.03'
    fit(folder, 'files = "prep"\nkind = "nifti"', 'atlas = "grid"', model)

    left, right = (np.linalg.norm(centres - end, axis=1) < 19 for end in ends)
    planted = (np.outer(left, right) | np.outer(right, left))[np.tril_indices(len(centres), -1)]
    saved = [SiteModel.load(path) for path in (tmp_path / "results").rglob("weights-*.npz")]
    assert len(saved) == 2 and planted.mean() < 0.001
    for site in saved:
        assert site.weights[planted].sum() > 0.8 * np.abs(site.weights).sum() > 0


def test_screening_uses_the_mean_of_all_sites(tmp_path):
    folder = Folder(tmp_path)
    motion = pd.Series([0.1] * 11 + [0.3] + [0.3, 0.4] * 5 + [0.7, 0.75])
    folder.subjects(24, site=["a"] * 12 + ["b"] * 12, motion=motion)
    fit(folder, 'files = "scans/{id}.npy"\nkind = "timeseries"\nwithin_sd = { motion = 2 }')
    listed = pd.concat(map(pd.read_csv, sorted((tmp_path / "results").rglob("cohort.csv"))))
    # Alone, site a would lose subject 12, and site b would keep 23.
    assert listed.id[listed.status == "out"].tolist() == [23, 24]
    assert ((motion - motion.mean()).abs() > 2 * motion.std()).tolist() == (listed.status == "out").tolist()


@pytest.mark.parametrize(
    ("names", "message"),
    [(NAMES[:5], "15 at site 'a'; 10 at site 'b'"), (NAMES[::-1], "order their regions")],
)
def test_sites_whose_regions_differ_are_not_combined(tmp_path, names, message):
    folder = Folder(tmp_path)
    folder.table(range(12), site=["a"] * 6 + ["b"] * 6)
    for subject in range(12):
        frame = pd.DataFrame(series(subject), columns=NAMES)[list(NAMES if subject < 6 else names)]
        folder.write(f"{subject}.tsv", frame.to_csv(sep="\t", index=False))
    with pytest.raises(InputError, match=message):
        fit(folder, 'files = "{id}.tsv"\nkind = "timeseries"')


def test_a_scan_at_two_sites_stops_the_fit(tmp_path):
    folder = Folder(tmp_path)
    folder.subjects(16, site=["a"] * 8 + ["b"] * 8)
    folder.write("scans/12.npy", series(3))
    data = 'files = "scans/{id}.npy"\nkind = "timeseries"\n'
    with pytest.raises(InputError, match="Sites 'a' and 'b' have the same scan"):
        fit(folder, data)
    assert not list(tmp_path.rglob("results.json"))
    fit(folder, data + "drop = { id = 12 }")
    assert list(tmp_path.rglob("results.json"))


def test_people_with_the_same_few_scores_are_not_copies(tmp_path):
    folder = Folder(tmp_path)
    folder.table(range(4))
    for subject in range(4):
        folder.write(f"scans/{subject}.npy", np.array([[3.5, 1.5, subject // 2]]))
    assert len(folder.load(None, kind="features").ids) == 4
