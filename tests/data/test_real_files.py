"""Files as real pipelines wrote them, each beside a plain reading of that one format."""

import numpy as np
import pandas as pd
import pytest
from nilearn import signal

from federated.atlas import Atlas, load_atlas
from federated.data.loading import load_cohort, site_names
from federated.settings.data import DataSettings
from tests.site_files import edges, pearson, series


def table(path, **options):
    return pd.read_csv(path, **{"sep": "\t"} | options)


@pytest.mark.parametrize("with_atlas", [True, False])
@pytest.mark.parametrize(
    ("subject", "pattern", "kind", "regions", "expected"),
    [
        (
            10020,
            "{id}_roi_aal*",
            "timeseries",
            116,
            lambda p: pearson(table(p, sep=",", index_col=0).values.T),
        ),
        (1018959, "*_{id}_conn*", "correlation", 190, lambda p: edges(np.loadtxt(p))),
        (51030, "*_{id}_rois*", "timeseries", 200, lambda p: pearson(np.loadtxt(p))),
        (
            1056121,
            "sfnwmrda{id}_*",
            "timeseries",
            190,
            lambda p: pearson(table(p).values[:, 2:].astype(float)),
        ),
        (1, "sub-{id}_*timeseries.tsv", "timeseries", 100, lambda p: pearson(table(p).values)),
        (1, "sub-{id}_*relmat.tsv", "correlation", 100, lambda p: edges(table(p).values)),
    ],
    ids=["AAL", "USC", "C-PAC", "Athena", "giga series", "giga matrix"],
)
def test_formats(shared, folder, subject, pattern, kind, regions, expected, with_atlas):
    (path,) = (shared / "formats").glob(pattern.replace("{id}", f"*{subject}"))
    folder.table([subject])
    atlas = Atlas(series(0, regions, 3)) if with_atlas else None
    cohort = folder.load(atlas, files=shared / "formats" / pattern, kind=kind)
    np.testing.assert_allclose(cohort.features, [expected(path)], atol=1e-5)


def test_fmripreps_confounds(shared, folder):
    source = shared / "formats" / "test_desc-confounds_regressors.tsv"
    folder.table([1])
    folder.write("1/test_timeseries.tsv", series(0, 30))
    folder.write(f"1/{source.name}", source.read_text())
    names = ["csf", "csf_derivative1", "trans_x", "rot_z"]
    stored = table(source)
    kept = np.flatnonzero(
        ~(stored.framewise_displacement > 0.2) & ~stored.filter(like="non_steady").any(axis=1)
    )
    assert 14 <= len(kept) < 30
    confounds = stored[names].bfill().to_numpy(copy=True)
    expected = signal.clean(
        series(0, 30), confounds=confounds, sample_mask=kept, detrend=False, standardize=None
    )
    cohort = folder.load(files="{id}/*.tsv", confounds=names, max_fd=0.2, min_volumes=10)
    np.testing.assert_allclose(cohort.features, [pearson(expected)], atol=1e-5)


def test_adhd200(shared):
    root = shared / "adhd200"
    data = DataSettings(
        subjects=root / "phenotypes.csv",
        files=root / "matrices/*_{id}_*.txt.gz",
        **{"id": "ScanDir ID", "site": "Site", "label": "DX", "case": [1, 2, 3], "control": 0},
        kind="correlation",
    )
    assert site_names(data) == ["1", "3", "4", "5", "7"]
    cohort = load_cohort(data, load_atlas(root / "nodes.csv"), "4", workspace=None)
    assert (cohort.features.shape, (cohort.labels == 1).sum()) == ((39, 17955), 17)


def test_abide_with_its_flat_regions_and_its_repeated_scan(shared):
    root = shared / "abide"
    data = DataSettings(
        subjects=root / "phenotypes.csv",
        files=root / "timeseries/*_{id}_rois_cc200.npy",
        **{"id": "SUB_ID", "site": "SITE_ID", "label": "DX_GROUP", "case": 1, "control": 2},
        kind="timeseries",
    )
    atlas = load_atlas(root / "CC200.nii.gz")
    np.testing.assert_allclose(atlas.centres, load_atlas(root / "nodes.csv").centres, atol=0.01)
    cohort = load_cohort(data, atlas, None, workspace=None)
    assert len(site_names(data)) == 16
    assert cohort.excluded == {"no file": 72, "too many flat regions": 1, "same scan as another id": 1}
    assert (len(cohort.ids), cohort.with_flat_regions) == (857, 42)
    assert "50279" in cohort.ids and "50286" not in cohort.ids
    assert np.isfinite(cohort.features).all()


def test_the_built_in_grid_beside_the_papers(shared):
    papers = load_atlas(shared / "grid347/nodes.csv")
    ours, theirs = (set(map(tuple, atlas.centres)) for atlas in (load_atlas("grid"), papers))
    assert (len(ours & theirs), len(ours - theirs), len(theirs - ours)) == (318, 14, 29)
    found = load_atlas(papers, networks=shared / "grid347/yeo7.nii.gz").networks
    both = pd.crosstab(np.array(papers.networks), np.array(found))
    cortical = both.drop(columns="none")
    assert cortical.shape[1] == 7
    assert cortical.max().sum() > 0.75 * cortical.sum().sum()
