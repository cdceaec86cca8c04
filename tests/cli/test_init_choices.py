"""`init` on folders as pipelines write them. Each option that it lists must give the data that it names."""

import re
import shlex
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from nilearn.signal import clean
from scipy.io import savemat

from federated.cli import main
from federated.data.loading import load_cohort
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.study.planning import study_atlas
from tests.docs.pages import ROOT
from tests.site_files import CENTRES, NAMES, Folder, edges, pearson, save_image, series

IDS = range(701, 707)


class Lab(Folder):
    def __init__(self, path, capsys):
        super().__init__(path)
        self._capsys = capsys
        self.table(IDS)

    def init(self, *options):
        Path("study.toml").unlink(missing_ok=True)
        status = main(["init", "subjects.csv", "d", "--case", "1", "--control", "0", *options])
        self.said = "".join(self._capsys.readouterr())
        return status

    def study(self, *options):
        assert self.init(*options) == 0, self.said
        return read_settings("study.toml", StudySettings)

    def cohort(self, *options):
        study = self.study(*options)
        return load_cohort(study.data, study_atlas(study), None, workspace=None)

    def expect(self, right, *options):
        np.testing.assert_allclose(self.cohort(*options).features, [right(i) for i in IDS], atol=1e-4)

    def choices(self, *options):
        assert self.init(*options) == 2 and not Path("study.toml").exists()
        return [shlex.split(line, comments=True) for line in re.findall(r"(?m)^  (--.*)", self.said)]

    def each(self, name, content):
        for i in IDS:
            self.write("d/" + name.format(id=i, site=("KKI", "NYU_1")[i % 2]), content(i))


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, capsys)


def scan(i, variant=0, regions=6):
    return series(i + 1000 * variant, 60, regions)


def of(*variants, regions=6):
    return lambda i: np.mean([pearson(scan(i, variant, regions)) for variant in variants], axis=0)


def named(values, names=NAMES):
    return pd.DataFrame(values, columns=names[: values.shape[1]]).to_csv(sep="\t", index=False)


def fisher_z(i, variant=0, diagonal=np.inf):
    z = np.arctanh(np.corrcoef(scan(i, variant).T) - np.eye(6))
    np.fill_diagonal(z, diagonal)
    return z


def centres(names=None, order=slice(None)):
    table = pd.DataFrame(CENTRES[order], columns=[*"xyz"])
    return (table.assign(name=names) if names else table).to_csv(index=False)


@pytest.mark.parametrize(
    "names",
    [
        ["filt_global/{site}_{id}_rois.1D", "filt_noglobal/{site}_{id}_rois.1D"],
        ["{id}_Condition001.txt", "{id}_Condition002.txt"],
        ["{id}/ts.txt", "{id}/ts_filtered.txt"],
        ["a{id}.txt", "sa{id}.txt"],
        ["{id}/visit1/x.txt", "{id}/visit2/x.txt"],
        ["{id}_motion_corrected.txt", "{id}_raw.txt"],
        [f"sub-{{id}}/ses-{k}/func/sub-{{id}}_ses-{k}_task-rest_timeseries.tsv" for k in (1, 2)],
        [f"sub-{{id}}/func/sub-{{id}}_task-rest{k}_timeseries.tsv" for k in ("", "_desc-gsr")],
        [f"{k}/sub-{{id}}/func/sub-{{id}}_task-rest_timeseries.tsv" for k in ("p24", "p36")],
        [f"sub-{{id}}/{k}/sub-{{id}}{t}_timeseries.tsv" for k, t in (("eeg", ""), ("func", "_task-rest"))],
        [f"sub-{{id}}_ses-{k}_timeseries.txt" for k in "ab"],
    ],
)
def test_alternatives_are_listed_and_each_can_be_chosen(lab, names):
    lab.table(IDS, site=[2, 1] * 3)
    for variant, name in enumerate(names):
        lab.each(name, lambda i, variant=variant: scan(i, variant))
    choices = lab.choices()
    assert len(choices) == 2
    for variant, options in enumerate(choices):
        lab.expect(of(variant), *options)


@pytest.mark.parametrize("files", ["d/b", "b", "*b/*", "d/b/*.txt", "b/{id}.txt", "d/b/{id}.*"])
def test_files_is_a_folder_a_wildcard_or_a_pattern(lab, files):
    lab.each("a/{id}.txt", scan)
    lab.each("b/{id}.txt", lambda i: scan(i, 1))
    lab.expect(of(1), "--files", files)
    assert lab.init("--files", "c") == 2 and "No file matches --files c" in lab.said


def test_cases_and_controls_on_different_tasks_are_not_mixed(lab):
    for i in IDS:
        lab.write(f"d/sub-{i}/func/sub-{i}_task-{('rest', 'nback')[i % 2]}_timeseries.tsv", scan(i))
    assert [options[-1] for options in lab.choices()] == ["task=nback", "task=rest"]
    lab.expect(of(0), "--entities", "task=rest,nback")


@pytest.mark.parametrize(
    ("name", "mixed"),
    [
        ("{id}_Condition00{k}.txt", False),
        ("{task}/{id}.txt", False),
        ("{group}/{id}.txt", True),
        ("{id}_2020{id}1.txt", True),
    ],
)
def test_a_wildcard_spans_groups_and_dates_but_not_conditions(lab, name, mixed):
    for i in IDS:
        words = {"k": i % 2, "task": ("rest", "nback")[i % 2], "group": ("patients", "controls")[i % 2]}
        lab.write("d/" + name.format(id=i, **words), scan(i))
    if mixed:
        lab.expect(of(0))
    else:
        (_, first), (_, second) = lab.choices()
        lab.expect(of(0), "--files", first, second)


def test_other_files_in_a_subjects_folder_are_passed_over(lab):
    lab.each("{id}/zrois_run1.txt", scan)
    lab.each("{id}/zrois_run2.txt", lambda i: scan(i, 1))
    for name in ("rp_rest.txt", "motion_params.txt", "Movement_Regressors_dt.txt", "confounds.tsv"):
        lab.each("{id}/" + name, lambda i: scan(i, 2))
    lab.each("{id}/fd.txt", lambda i: scan(i, 3, 1))
    lab.each("{id}/wm_csf.txt", lambda i: scan(i, 3, 2))
    lab.each("{id}/head.tsv", lambda i: named(scan(i, 3), ["trans_x", *"abcde"]))
    lab.each("{id}/notes.txt", lambda i: "Slept.\n")
    lab.write("d/backup/701/zrois_run1.txt", scan(0))
    for i in IDS:
        save_image(lab.path / f"d/{i}/T1.nii.gz", np.ones((2, 2, 2)), np.eye(4))
    lab.expect(of(0, 1))
    assert "Confirm that the data are --files 'd/{id}/zrois_run*.txt'" in lab.said


def test_a_wildcard_for_runs_takes_in_nothing_else(lab):
    for variant, name in enumerate(["run1", "run2", "run1_gsr", "run2_gsr"]):
        lab.each(f"{{id}}_{name}.txt", lambda i, variant=variant: scan(i, variant))
    plain, regressed = lab.choices()
    lab.expect(of(0, 1), *plain)
    lab.expect(of(2, 3), *regressed)


def test_the_atlas_chooses_among_files(lab):
    lab.each("{id}_aal.txt", scan)
    lab.each("{id}_ho_5.txt", lambda i: scan(i, 1, 5))
    lab.write("d/nodes.csv", centres())
    assert len(lab.choices()) == 2
    lab.expect(of(0), "--atlas", "d/nodes.csv")
    lab.expect(of(1, regions=5), "--atlas", "HO_5")
    assert lab.init("--atlas", "yeo") == 2 and "does not exist" in lab.said


def test_the_atlas_is_the_table_with_the_files_names(lab):
    lab.each("{id}.tsv", lambda i: named(scan(i)))
    lab.write("d/a.csv", centres([f"Other {name}" for name in "abcdef"], slice(None, None, -1)))
    assert lab.study().atlas is None
    lab.write("d/b.csv", centres(order=slice(None, None, -1)))
    lab.write("d/c.csv", centres(NAMES))
    assert lab.study().atlas == "d/c.csv"


def test_atlases_that_only_have_the_right_size_are_listed(lab):
    lab.each("{id}.npy", scan)
    lab.write("d/a.csv", centres())
    lab.write("d/b.csv", centres(order=slice(None, None, -1)))
    assert lab.choices() == [["--atlas", "d/a.csv"], ["--atlas", "d/b.csv"]]


def test_sites_that_reuse_ids_get_their_own_folders(lab):
    lab.table([1, 2, 3] * 2, site="aaabbb")
    for i, (site, own) in zip(IDS, [(site, own) for site in "ab" for own in (1, 2, 3)], strict=True):
        lab.write(f"d/{site}/s{own}.npy", scan(i))
    lab.expect(of(0))


def test_a_table_of_visits_gives_each_row_its_scan(lab):
    lab.table([701, 701, 702, 702, 703, 703], session_id=["ses-a", "ses-b"] * 3)
    for i, (own, visit) in zip(IDS, [(own, visit) for own in IDS[:3] for visit in "ab"], strict=True):
        lab.write(f"d/sub-{own}/ses-{visit}/func/sub-{own}_ses-{visit}_timeseries.tsv", scan(i))
    lab.expect(of(0))
    assert lab.cohort().groups.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"asd": [0, 1] * 3}, "asd"),
        ({"diagnosis": ["TD", "ASD"] * 3, "patient": [0, 1] * 3}, "patient"),
        ({"group": [*"aabbcc"], "asd": [0, 1] * 3}, "asd"),
        ({"smoker": [0, 0, 1] * 2, "DX_GROUP": [0, 1] * 3}, "DX_GROUP"),
        ({"smoker": [0, 0, 1] * 2, "asd": [0, 1] * 3}, None),
    ],
)
def test_the_diagnosis_is_the_column_with_the_given_values(lab, columns, label):
    lab.each("{id}.npy", scan)
    lab.write("subjects.csv", pd.DataFrame({"id": IDS, "sex": [1, 1, 0] * 2, **columns}).to_csv(index=False))
    if label:
        assert lab.study().data.label == label
    else:
        assert lab.init() == 2 and re.search("(?s)--label.*'smoker'.*'asd'", lab.said)


def test_two_columns_that_both_fit_the_files_are_asked_about(lab):
    lab.each("{id}.npy", scan)
    lab.write("subjects.csv", pd.DataFrame({"a": IDS[::-1], "b": IDS, "dx": [0, 1] * 3}).to_csv(index=False))
    assert lab.init() == 2 and "both 'a' and 'b'" in lab.said
    lab.expect(of(0), "--id", "b")


@pytest.mark.parametrize(
    ("columns", "group", "expected"),
    [
        ({"participant_id": "aabcde"}, "participant_id", [0, 0, 1, 2, 3, 4]),
        ({"participant_id": "aabcde", "family_id": ["v", "", *"wwxy"]}, "family_id", [0, 0, 1, 1, 2, 3]),
        ({"family": ["a", "a", "", "", "", ""]}, "family", [0, 0, 1, 2, 3, 4]),
        ({"twin_id": "aabbcd"}, "twin_id", [0, 0, 1, 1, 2, 3]),
    ],
)
def test_relatives_and_repeat_scans_are_grouped(lab, columns, group, expected):
    lab.each("{id}.npy", scan)
    lab.table(IDS, **columns)
    assert lab.study().data.group == group
    assert lab.cohort().groups.tolist() == expected


def test_matrices_that_do_not_show_their_kind_are_asked_about(lab, capsys):
    lab.each("{id}.txt", lambda i: fisher_z(i, diagonal=0) / 2)
    assert lab.init() == 0 and "do not show what their values are" in lab.said
    assert main(["check", "study.toml"]) == 2 and "fisher_z" in capsys.readouterr().err
    lab.expect(lambda i: np.tanh(edges(fisher_z(i)) / 2), "--kind", "fisher_z")


def test_several_feature_tables_are_asked_about(lab):
    for k, name in enumerate(("fnc", "symptoms")):
        table = pd.DataFrame([scan(i, k)[0] for i in IDS], index=IDS).add_prefix(name)
        lab.write(f"d/{name}.csv", table.to_csv(index_label="id"))
    lab.expect(lambda i: scan(i)[0], *lab.choices()[0])
    lab.expect(lambda i: [*scan(i)[0], *scan(i, 1)[0]], "--files", "d/fnc.csv", "d/symptoms.csv")


def recipe(pipeline):
    """The options of its command in the manual, after the table, the folder and the diagnoses."""
    found = re.search(
        rf"### {pipeline}\n\n```sh\n.* --control 0(.*)", (ROOT / "docs/guides/own-data.md").read_text("utf-8")
    )
    return shlex.split(found[1])


def test_fmriprep(lab):
    affine, labels = np.diag([4.0, 4, 4, 1]), np.arange(6)[:, None, None] * np.ones((6, 3, 3), int)
    nibabel.Nifti1Image((labels + 1).astype("i2"), affine).to_filename("atlas.nii.gz")
    columns = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"] + [
        "csf",
        "white_matter",
        "cosine00",
    ]
    for i in IDS:
        stem = f"d/derivatives/fmriprep/sub-{i}/func/sub-{i}_task-rest"
        noise = pd.DataFrame(scan(i, 1, 9), columns=columns).assign(framewise_displacement=0.1)
        lab.write(f"{stem}_desc-confounds_timeseries.tsv", noise.to_csv(sep="\t", index=False))
        lab.write(f"{stem}_desc-MELODIC_mixing.tsv", scan(i, 2))
        save_image(Path(f"d/sub-{i}/func/sub-{i}_task-rest_bold.nii.gz"), scan(i, 3).T[labels], affine)
        for variant, space in enumerate(("MNI152NLin2009cAsym", "T1w")):
            save_image(
                Path(f"{stem}_space-{space}_desc-preproc_bold.nii.gz"), scan(i, 4 * variant).T[labels], affine
            )
            save_image(Path(f"{stem}_space-{space}_desc-brain_mask.nii.gz"), np.ones((6, 3, 3)), affine)
    right = {i: clean(scan(i), detrend=False, standardize=None, confounds=scan(i, 1, 9)) for i in IDS}
    lab.expect(lambda i: pearson(right[i]), *recipe("fMRIPrep"))


def save_cifti(path, values, axis):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cifti2.Cifti2Image(values, (cifti2.SeriesAxis(0, 0.8, len(values)), axis)).to_filename(path)


def test_xcp_d(lab):
    parts = [(name, cifti2.BrainModelAxis.from_surface([k], 6, "CortexLeft")) for k, name in enumerate(NAMES)]
    for i in IDS:
        for variant, (seg, run) in enumerate(
            (seg, run) for seg in ("4S156Parcels", "Gordon") for run in (1, 2)
        ):
            stem, x = f"d/sub-{i}/func/sub-{i}_task-rest_run-{run}", scan(i, variant)
            lab.write(f"{stem}_outliers.tsv", "framewise_displacement\n" + "0\n" * 60)
            stem += f"_space-fsLR_seg-{seg}"
            lab.write(f"{stem}_stat-mean_timeseries.tsv", named(x))
            lab.write(f"{stem}_stat-pearsoncorrelation_relmat.tsv", named(np.corrcoef(x.T)))
            lab.write(f"{stem}_stat-coverage_bold.tsv", named(np.ones((1, 6))))
            save_cifti(
                f"{stem}_den-91k_stat-mean_timeseries.ptseries.nii",
                x,
                cifti2.ParcelsAxis.from_brain_models(parts),
            )
    first, second = lab.choices()
    assert second == ["--files", "d", "--entities", "seg=Gordon"]
    lab.expect(of(0, 1), *first)
    lab.expect(of(2, 3), *recipe("XCP-D"))


def test_c_pac(lab):
    for variant, (atlas, reg) in enumerate(
        (atlas, reg) for atlas in ("AAL", "CC200") for reg in ("36Parameter", "aCompCor")
    ):
        stem = "pipeline_x/sub-{id}/ses-1/func/sub-{id}_ses-1_task-rest"
        stem += f"_atlas-{atlas}_space-MNI152NLin6ASym_reg-{reg}"
        lab.each(f"{stem}_desc-Mean_timeseries.1D", lambda i, variant=variant: scan(i, variant))
        lab.each(f"{stem}_desc-PearsonNilearn_correlations.tsv", lambda i: np.corrcoef(scan(i).T))
    assert len(lab.choices()) == 4
    lab.expect(of(2), *recipe("C-PAC"))


def test_conn(lab):
    lab.table(range(1, 7))
    names = np.array(NAMES, dtype=object)
    Path("d").mkdir()
    for k in (1, 2):
        savemat(f"d/resultsROI_Condition00{k}.mat", {"Z": np.zeros((6, 6, 6))})
        for i in IDS:
            found = {
                "Z": fisher_z(i, k, np.nan),
                "names": names,
                "names2": names,
                "SE": np.ones((1, 6)),
                "DOF": 50.0,
            }
            savemat(f"d/resultsROI_Subject00{i - 700}_Condition00{k}.mat", found)
    lab.expect(of(2), *lab.choices()[1], "--kind", "fisher_z")
    lab.expect(of(1), *recipe("CONN"))


def test_dpabi(lab):
    Path("d").mkdir()
    for i in IDS:
        stored = {
            "ROISignals": scan(i),
            "ROICorrelation": np.corrcoef(scan(i).T),
            "ROICorrelation_FisherZ": fisher_z(i),
        }
        for name, values in stored.items():
            savemat(f"d/{name}_Sub_{i}.mat", {name: values})
            lab.write(f"d/{name}_Sub_{i}.txt", values)
        savemat(f"d/ROI_CenterOfMass_Sub_{i}.mat", {"ROICenter": CENTRES})
        lab.write(
            f"d/ROI_OrderKey_Sub_{i}.tsv",
            "Order\tLabel in Mask\tROI Definition\n1\t1\taal.nii\n2\t2\taal.nii\n",
        )
    lab.expect(of(0), *recipe("DPABI"))
    assert lab.study().data.kind == "timeseries"


def test_hcp(lab):
    cortex = cifti2.BrainModelAxis.from_surface(np.arange(12), 12, "CortexLeft")
    table = {0: ("???", (0, 0, 0, 0))} | {k: (name, (1, 1, 1, 1)) for k, name in enumerate(NAMES, 1)}
    labels = np.repeat(np.arange(6), 2)
    cifti2.Cifti2Image(labels[None] + 1.0, (cifti2.LabelAxis(["x"], [table]), cortex)).to_filename(
        "parcels.dlabel.nii"
    )
    for i in IDS:
        for variant, run in enumerate(("1_LR", "1_RL", "2_LR", "2_RL")):
            stem = f"d/{i}/MNINonLinear/Results/rfMRI_REST{run}/rfMRI_REST{run}"
            save_cifti(f"{stem}_Atlas_MSMAll_hp2000_clean.dtseries.nii", scan(i, variant)[:, labels], cortex)
            save_cifti(f"{stem}_Atlas_MSMAll.dtseries.nii", scan(i, 9)[:, labels], cortex)
            lab.write(str(Path(stem).with_name("Movement_Regressors.txt")), scan(i, 8))
    assert len(lab.choices("--atlas", "parcels.dlabel.nii")) == 2
    lab.expect(of(0, 1, 2, 3), *recipe("HCP"))


def test_freesurfer(lab):
    lab.write(
        "subjects.csv",
        pd.DataFrame({"n": range(6), "scan": [f"s_{i}" for i in IDS], "dx": [0, 1] * 3}).to_csv(index=False),
    )
    for k, (name, corner) in enumerate(
        {"aseg.txt": "Measure:volume", "lh.tsv": "lh.aparc.thickness"}.items()
    ):
        table = pd.DataFrame([scan(i, k)[0] for i in IDS], index=[f"s_{i}" for i in IDS]).add_prefix(name)
        lab.write(f"d/{name}", table[::-1].to_csv(sep="\t", index_label=corner))
    lab.each("s_{id}/scripts/build-stamp.txt", lambda i: "freesurfer-7\n")
    lab.expect(lambda i: [*scan(i)[0], *scan(i, 1)[0]], *recipe("FreeSurfer"))


def test_mrtrix(lab):
    def counts(i):
        return np.triu(np.random.default_rng(i).integers(0, 4000, (6, 6)))

    lab.each("sub-{id}/connectome.csv", lambda i: pd.DataFrame(counts(i)).to_csv(header=False, index=False))
    lab.each("sub-{id}/assignments.txt", lambda i: scan(i, 0, 2))
    lab.expect(lambda i: edges(counts(i).T), *recipe("MRtrix"))


PLAIN, BIDS = "{id}_rois.1D", "sub-{id}/func/sub-{id}_task-rest_timeseries.tsv"


@pytest.mark.parametrize("name", [PLAIN, f"sub-{PLAIN}", BIDS])
@pytest.mark.parametrize("folders", [("36P", "aCompCor"), ("p24", "p36"), ("x_ARWSDCF", "x_ARglobalWSDCF")])
def test_folders_of_different_people_are_mixed_only_when_listed_or_sites(lab, folders, name):
    for i in IDS:
        lab.write(f"d/{folders[i % 2]}/{name.format(id=i)}", scan(i))
    first, second = lab.choices()
    lab.expect(of(0), *first, *second)
    assert lab.cohort(*first).ids == ("702", "704", "706")
    lab.table(IDS, site=[1, 2] * 3)
    lab.expect(of(0))


@pytest.mark.parametrize("people", [1, 7])
def test_a_session_is_asked_for_however_few_have_it(lab, people):
    lab.table(range(701, 713))
    for session, count in (("post", 12), ("pre", people)):
        for i in range(701, 701 + count):
            stem = f"d/sub-{i}/ses-{session}/func/sub-{i}_ses-{session}_task-rest"
            lab.write(f"{stem}_timeseries.tsv", scan(i))
            lab.write(f"{stem}_relmat.tsv", np.corrcoef(scan(i).T))
    assert [options[-1] for options in lab.choices()] == ["ses=post", "ses=pre"]
    assert lab.study("--entities", "ses=post").data.kind == "timeseries" and "and not" not in lab.said


def test_repeated_options_add_up(lab):
    for variant, rest in enumerate(f"seg-{seg}_desc-{desc}" for seg in "ab" for desc in "xy"):
        lab.each(BIDS.replace("task-rest", rest), lambda i, variant=variant: scan(i, variant))
    lab.expect(of(2), "--entities", "seg=b", "--entities", "desc=x")
    assert lab.study("--entities", "seg=b", "desc=x", "--case", "2").data.case == ("1", "2")
    assert lab.init("--entities", "seg=a", "--entities", "seg=b") == 2 and "seg=a,b" in lab.said


def test_an_id_with_no_row_is_named_once_for_all_tables(lab, capsys):
    for k in (0, 1):
        table = pd.DataFrame([scan(i, k)[0] for i in range(701, 709)], index=range(701, 709))
        lab.write(f"d/{k}.csv", table.add_prefix(f"m{k}_").to_csv(index_label="id"))
    lab.study("--files", "d/0.csv", "--files", "d/1.csv")
    main(["check", "study.toml"])
    assert "No row in the subject table (2): 707, 708" in capsys.readouterr().out
