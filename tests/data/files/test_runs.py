import numpy as np
import pytest

from federated.errors import SubjectError
from tests.site_files import pearson, series

BIDS = "sub-{id}/func/sub-{id}_%s_timeseries.tsv"


def write(folder, names, subject=701):
    """The file at place i holds `series(i)`."""
    for seed, name in enumerate(names):
        folder.write("d/" + name.replace("{id}", str(subject)), series(seed))


def mean_of(*seeds):
    return [np.mean([pearson(series(seed)) for seed in seeds], axis=0)]


@pytest.mark.parametrize(
    "names",
    [
        ["{id}_run1.txt", "{id}_run2.txt", "{id}.txt"],
        ["{id}/Run_01/x.txt", "{id}/Run_02/x.txt"],
        ["{id}_rest_AP.txt", "{id}_rest_PA.txt", "{id}_rest.txt"],
        ["a{id}_session_1_rest_1_cc.1D", "a{id}_session_1_rest_2_cc.1D"],
        [f"{{id}}/rfMRI_REST{run}/rfMRI_REST{run}_clean.txt" for run in ("1_LR", "2_RL", "")],
        [BIDS % f"task-rest{run}" for run in ("_dir-AP_run-1", "_dir-PA_run-2", "")],
        [BIDS % f"task-rest{run}" for run in ("_dir-AP_run-1", "_dir-AP_run-2", "_dir-AP", "")],
    ],
)
def test_runs_are_combined_and_a_joined_file_is_passed_over(folder, names):
    folder.table([701])
    write(folder, names)
    files = "d/{id}/**/*" if names[0].startswith("{id}/") else "d/**/*{id}*"
    np.testing.assert_allclose(folder.load(files=files).features, mean_of(0, 1), atol=1e-6)


@pytest.mark.parametrize(
    "names",
    [
        ["filt_global/{id}.txt", "filt_noglobal/{id}.txt"],
        ["{id}.txt", "{id}_filtered.txt"],
        ["{id}_Condition001.txt", "{id}_Condition002.txt"],
        ["{id}_1.txt", "{id}_2.txt"],
        ["{id}_fc.txt", "{id}_sc.txt"],
        ["{id}.txt", "{id}.tsv"],
        ["{id}_run1_pre.txt", "{id}_run2_post.txt"],
        ["ses-1/{id}.txt", "ses-2/{id}.txt"],
        [BIDS % "ses-1", BIDS % "ses-2"],
        [BIDS % "acq-mb", BIDS % "acq-sb"],
    ],
)
def test_other_differences_are_combined_only_when_listed(folder, names):
    folder.table([701])
    write(folder, names)
    with pytest.raises(SubjectError, match="differ in more than run or direction") as caught:
        folder.load(files="d/**/*{id}*")
    assert "701" not in caught.value.cause
    listed = {"files": [f"d/{name}" for name in names], "entities": {"acq": ["", "mb", "sb"]}}
    np.testing.assert_allclose(folder.load(**listed).features, mean_of(0, 1), atol=1e-6)


def test_listed_sessions_are_combined(folder):
    folder.table([701])
    write(folder, [f"sub-{{id}}/ses-{k}/func/sub-{{id}}_ses-{k}_timeseries.tsv" for k in "abc"])
    cohort = folder.load(files="d", entities={"ses": ["a", "c"]})
    np.testing.assert_allclose(cohort.features, mean_of(0, 2), atol=1e-6)


def test_a_file_beside_a_second_run_may_be_the_first(folder):
    folder.table([701])
    write(folder, ["{id}.txt", "{id}_run2.txt"])
    with pytest.raises(SubjectError, match="a run of its own"):
        folder.load(files="d/{id}*")


@pytest.mark.parametrize(
    ("usual", "other", "message"),
    [
        (BIDS % "task-rest", BIDS % "task-nback", "task is 'nback' in 1 and 'rest' in 5"),
        (BIDS % "space-A_desc-gsr", BIDS % "space-A", "desc is '' in 1"),
        ("{id}_task-rest.txt", "{id}_task-movie.txt", "task is"),
        ("{id}_Condition001.txt", "{id}_Condition002.txt", "named differently"),
        ("gsr/{id}_x.txt", "nogsr/{id}_x.txt", "named differently"),
        ("{id}_fa.txt", "{id}_md.txt", "named differently"),
        ("{id}_rest.txt", "{id}_nback.txt", "named differently"),
    ],
)
def test_all_who_take_part_have_the_same_kind_of_scan(folder, usual, other, message):
    folder.table(range(701, 707))
    for subject in range(701, 707):
        folder.write("d/" + (usual if subject > 701 else other).format(id=subject), series(subject))
    with pytest.raises(SubjectError, match=message):
        folder.load(files="d/**/*{id}_*")
    assert len(folder.load(files="d/**/*{id}_*", drop={"id": 701}).ids) == 5


@pytest.mark.parametrize("name", ["{id}_{site}.txt", "{site}_{id}.txt", BIDS % "ses-{site}"])
def test_names_may_differ_by_site(folder, name):
    sites = ["north", "SC"] * 3
    folder.table(range(701, 707), site=sites)
    for subject, site in enumerate(sites, 701):
        folder.write("d/" + name.format(id=subject, site=site), series(subject))
    assert len(folder.load(files="d/**/*{id}*", site="site").ids) == 6


@pytest.fixture(
    params=[
        ("session_id", ["ses-M0", "ses-M48"], BIDS % "ses-{visit}", ["M0", "M48"]),
        ("Visit", [1, 2], BIDS % "ses-{visit}", ["01", "02"]),
        ("eventname", ["base_arm_1", "2_year_arm_1"], BIDS % "ses-{visit}", ["baseArm1", "2YearArm1"]),
        ("phase", ["before", "after"], "{id}_{visit}.txt", ["before", "after"]),
        ("wave", [1, 2], "wave{visit}/{id}.txt", [1, 2]),
    ],
    ids=lambda param: param[0],
)
def visits(folder, request):
    """701 has both scans, and 702 only the later."""
    column, values, name, labels = request.param
    folder.table([701, 701, 702, 702], dx=[0, 1, 1, 1], **{column: values * 2})
    for seed, (subject, k) in enumerate([(701, 0), (701, 1), (702, 1)]):
        folder.write("d/" + name.format(id=subject, visit=labels[k]), series(seed))
    return column, values


def test_a_kept_row_gets_the_scan_of_its_visit(folder, visits):
    column, (first, second) = visits
    cohort = folder.load(files="d/**/*{id}*", keep={column: first})
    assert (cohort.ids, cohort.labels.tolist()) == (("701",), [-1])
    np.testing.assert_allclose(cohort.features, mean_of(0), atol=1e-6)
    cohort = folder.load(files="d/**/*{id}*", keep={column: second})
    np.testing.assert_allclose(cohort.features, mean_of(1) + mean_of(2), atol=1e-6)


def test_each_visit_is_a_subject_if_all_are_kept(folder, visits):
    cohort = folder.load(files="d/**/*{id}*", keep=dict([visits]))
    assert (len(set(cohort.ids)), cohort.labels.tolist()) == (3, [-1, 1, 1])
    assert cohort.groups.tolist() == [0, 0, 1]
    np.testing.assert_allclose(cohort.features, mean_of(0) + mean_of(1) + mean_of(2), atol=1e-6)


def test_visits_that_the_files_name_otherwise_are_asked_for(folder):
    folder.table([701, 701, 702, 702], dx=[0, 1, 1, 1], visit=["bl", "m48"] * 2)
    write(folder, [BIDS % "ses-A"], 701)
    folder.write("d/" + (BIDS % "ses-B").format(id=702), series(1))
    with pytest.raises(SubjectError, match="Their ses is"):
        folder.load(files="d", keep={"visit": "bl"})
    assert folder.load(files="d", keep={"visit": "bl"}, entities={"ses": "A"}).ids == ("701",)


@pytest.mark.parametrize("rule", [{"drop": {"qc": "fail"}}, {"keep": {"run": ["run-1", "run-3"]}}])
def test_a_run_whose_row_is_left_out_is_not_used(folder, rule):
    folder.table([701] * 3, dx=[1] * 3, run=["run-1", "run-2", "run-3"], qc=["", "fail", ""])
    write(folder, [BIDS % f"task-rest{run}" for run in ("_run-01", "_run-02", "_run-03", "")])
    np.testing.assert_allclose(folder.load(files="d", **rule).features, mean_of(0, 2), atol=1e-6)
