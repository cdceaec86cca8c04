"""A site serves what its administrator approved, and nothing else."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from federated.coordinator.cohorts import open_cohorts
from federated.errors import SiteError
from tests.consortium.deployment import APPROVE, DIGEST, HUB, edit, wait_for
from tests.outcomes.studies import add_columns


def drop_last_subject(folder):
    kept = (folder / "subjects.csv").read_text().splitlines()[:-1]
    (folder / "subjects.csv").write_text("\n".join(kept))


def change_a_scan(folder):
    path = min((folder / "matrices").iterdir())
    matrix = np.load(path)
    matrix[0, 1] = matrix[1, 0] = matrix[0, 1] / 2
    np.save(path, matrix)


def reorder_the_table(folder):
    header, *rows = (folder / "subjects.csv").read_text().splitlines()
    (folder / "subjects.csv").write_text("\n".join([header, *reversed(rows)]))


def swap_the_classes(folder):
    edit(
        folder / "site.toml",
        'case = ["case"]\ncontrol = ["control"]',
        'case = ["control"]\ncontrol = ["case"]',
    )


def test_a_study_is_shown_in_words_and_approved_only_by_its_hash(enrolled):
    shown = enrolled.run("north", APPROVE)
    leaves, stays = shown.split("What will leave this site")[1].split("What stays here")
    assert "north, south, west" in shown and "3 settings are compared by 5-fold" in shown
    assert "weights" in stays and "weights" not in leaves and "plain (not squared)" not in leaves
    assert re.findall(DIGEST, shown)[-1] == enrolled.study_hash()
    assert "nothing was approved" in enrolled.run("north", f"{APPROVE} --hash {'0' * 40}", 2)
    assert "No study has been approved" in enrolled.run("north", "site approvals site.toml")
    enrolled.approve("north")
    assert "approved already" in enrolled.approve("north")[0]
    assert enrolled.run("north", "site approvals site.toml").count(f"{enrolled.study_hash()}  approved") == 1


def test_a_gaussian_process_is_shown_without_the_other_classifiers_settings(enrolled):
    study = enrolled / HUB / "study.toml"
    study.write_text(study.read_text().split("[model]")[0] + '[model]\nclassifier = "gp"')
    shown = enrolled.run("north", APPROVE)
    assert "Gaussian process" in shown and "folds = 5" in shown and "penalty" not in shown


def test_the_hash_follows_the_terms_and_the_atlas_but_not_their_spelling(enrolled):
    study, atlas = enrolled / HUB / "study.toml", enrolled / HUB / "nodes.csv"
    seen = [enrolled.study_hash()]
    edit(study, "folds = 5", "# five, by default")
    edit(study, "gamma = 0.004", "gamma = [4e-3]")
    edit(study, f":{enrolled.port}", ":1")
    atlas.write_text(atlas.read_text().replace(",", "\t"), encoding="utf-8-sig")
    assert enrolled.study_hash() == seen[0]
    for old, new in [("4e-3", "5e-3"), ("graphnet", "fused_lasso"), ("# five, by default", "nested = true")]:
        edit(study, old, new)
        seen.append(enrolled.study_hash())
    header, first, second, *rest = atlas.read_text(encoding="utf-8-sig").splitlines()
    atlas.write_text("\n".join([header, second, first, *rest]))
    assert len({*seen, enrolled.study_hash()}) == 5


def test_what_the_site_file_forbids_cannot_be_approved(enrolled):
    site = enrolled / "north/site.toml"
    edit(enrolled / HUB / "study.toml", '"multitask"', '"pooled"')
    assert "plain_sums = true" in enrolled.run(HUB, "consortium propose study.toml")
    refusal = enrolled.approve("north", status=2)[0]
    assert "plain_sums" in refusal and "ask the site" not in refusal
    for consent in ("plain_sums", "weights"):
        edit(site, f"{consent} = false", f"{consent} = true")
    leaves = enrolled.run("north", APPROVE).split("What will leave this site")[1].split("What stays here")[0]
    assert "plain (not squared)" in leaves and "own weights" in leaves
    edit(site, "min_cohort = 10", "min_cohort = 500")
    assert "asks for 500" in enrolled.approve("north", status=2)[0]


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (drop_last_subject, "0 added, 1 removed, 0 changed"),
        (change_a_scan, "0 added, 0 removed, 1 changed"),
        (reorder_the_table, "in the order of the rows"),
        (swap_the_classes, "0 added, 0 removed, "),
    ],
)
def test_changed_data_stop_the_study_until_it_is_approved_again(enrolled, change, difference):
    enrolled.approve()
    if change is swap_the_classes:  # a site reads its own file as it joins
        change(enrolled / "south")
    with (
        enrolled.serving() as federation,
        pytest.raises(SiteError, match="changed since it approved") as caught,
    ):
        if change is not swap_the_classes:
            change(enrolled / "south")
        open_cohorts(federation)
    assert list(caught.value.causes) == ["south"]
    assert "failure" in enrolled.run("south", "site audit site.toml")
    (refusal,) = enrolled.approve("south", status=2)
    assert difference in refusal and "differ by one person reveal that person" in refusal
    enrolled.approve("south", flags="--despite-changes")
    with enrolled.serving() as federation:
        assert open_cohorts(federation).counts.subjects == 120 - (change is drop_last_subject)


def north_with(enrolled, lines, **changed):
    """What `approve` shows, with these lines under [data], and these values in the first row."""
    table, site = enrolled / "north/subjects.csv", enrolled / "north/site.toml"
    for path in (table, site):
        if not (original := path.with_suffix(".original")).exists():
            shutil.copy(path, original)
        shutil.copy(original, path)
    rows = range(len(table.read_text().splitlines()) - 1)
    columns = {"age": [20 + i for i in rows], "sex": [i % 2 for i in rows], "arm": [i % 4 for i in rows]}
    for column, value in changed.items():
        columns[column][0] = value
    add_columns(table, **columns, years=columns["age"])
    edit(site, 'id = "id"', f'id = "id"\n{lines}')
    return enrolled.run("north", APPROVE)


AGE, BOTH = 'covariates = ["age"]', 'covariates = ["sex", "age"]'


@pytest.mark.parametrize(
    ("before", "after", "changed", "warning"),
    [
        ("", BOTH, {"age": ""}, None),
        (BOTH, AGE, {}, None),
        (AGE, 'covariates = ["years"]\ncovariate_names = { years = "age" }', {}, None),
        ("", 'require = ["age"]\ndrop = { age = { min = 999 } }', {}, None),
        (AGE, BOTH, {"age": 21}, "values of a covariate"),
        (AGE, 'covariates = ["years"]', {"age": 21}, "values of a covariate"),
        ("", "within_sd = { age = 2 }", {}, "within_sd"),
        ("within_sd = { age = 2 }", "within_sd = { age = 2.1 }", {}, "within_sd"),
        ("within_sd = { age = 2 }", "within_sd = { age = 2 }", {"age": 21}, "within_sd"),
        ("held_out = { arm = 0 }", "held_out = { arm = 0 }", {"arm": 1}, "held out"),
        ("", 'group = "arm"', {}, "the groups"),
    ],
)
def test_only_a_change_that_can_single_somebody_out_is_warned_of(enrolled, before, after, changed, warning):
    north_with(enrolled, before)
    enrolled.approve("north")
    shown = north_with(enrolled, after, **changed)
    warnings = re.findall("Warning: .*", shown)
    assert "Not approved yet" in shown and [warning in each for each in warnings] == [True] * bool(warning)


def test_group_statistics_leave_out_whoever_lacks_a_covariate_and_so_differ(enrolled):
    edit(enrolled / "north/site.toml", "plain_sums = false", "plain_sums = true")
    north_with(enrolled, "")
    enrolled.approve("north")
    study = enrolled / HUB / "study.toml"
    study.write_text(study.read_text().partition("[model]")[0] + '[analysis]\nname = "statistics"\n')
    assert "Warning" not in north_with(enrolled, AGE)
    assert "by 1 who lack a covariate" in north_with(enrolled, AGE, age="")


def test_a_cohort_is_compared_with_every_earlier_one_even_from_an_earlier_release(enrolled):
    enrolled.approve("north")
    record = json.loads((path := enrolled / "north/state/study-1/approval.json").read_text())
    record["cohort"] = {key: record["cohort"][key] for key in ("table", "subjects", "training", "held_out")}
    path.write_text(json.dumps(record))
    assert "approved already" in enrolled.approve("north")[0]
    edit(enrolled / HUB / "study.toml", "folds = 5", "folds = 4")
    assert "Warning" not in enrolled.run("north", APPROVE)
    drop_last_subject(enrolled / "north")
    enrolled.approve("north", flags="--despite-changes")
    edit(enrolled / HUB / "study.toml", "folds = 4", "folds = 5")
    assert "1 removed" in enrolled.approve("north", status=2)[0]


def test_new_screening_totals_need_every_sites_approval(enrolled):
    for name in enrolled.names:
        header, *rows = (enrolled / name / "subjects.csv").read_text().splitlines()
        aged = [f"{header},age", *(f"{row},{20 + i}" for i, row in enumerate(rows))]
        (enrolled / name / "subjects.csv").write_text("\n".join(aged))
        edit(enrolled / name / "site.toml", 'id = "id"', 'id = "id"\nwithin_sd = { age = 5 }')
    enrolled.approve()
    with enrolled.serving() as federation:
        open_cohorts(federation)
    drop_last_subject(enrolled / "south")
    enrolled.approve("south", flags="--despite-changes")
    with enrolled.serving() as federation, pytest.raises(SiteError, match=r"'north', 'west': The screening"):
        open_cohorts(federation)
    for name in ("north", "west"):
        enrolled.run(name, f"site withdraw site.toml {enrolled.study_hash()}")
        enrolled.approve(name)
    with enrolled.serving() as federation:
        assert open_cohorts(federation).counts.subjects == 119


def test_later_consent_does_not_widen_an_approved_study(enrolled):
    def released():
        with enrolled.serving() as federation:
            return "withheld" not in open_cohorts(federation).sites["north"]

    enrolled.approve()
    edit(enrolled / "north/site.toml", "site_figures = false", "site_figures = true")
    assert not released()
    enrolled.approve("north")
    assert released()
    edit(enrolled / "north/site.toml", "site_figures = true", "site_figures = false")
    assert not released()


def test_data_may_move(enrolled):
    enrolled.approve("north")
    shutil.move(enrolled / "north/matrices", enrolled / "north/moved")
    edit(enrolled / "north/site.toml", "matrices/", "moved/")
    assert "approved already" in enrolled.approve("north")[0]


def test_withdrawing_stops_a_running_study(enrolled):
    enrolled.approve()
    with enrolled.serving() as federation:
        open_cohorts(federation)
        enrolled.run("west", f"site withdraw site.toml {enrolled.study_hash()}")
        with pytest.raises(SiteError, match=r"'west'.*withdrawn"):
            open_cohorts(federation)
    assert "withdrawn" in enrolled.run("west", "site approvals site.toml")
    assert "No study has the hash" in enrolled.run("west", "site withdraw site.toml 1234", 2)


def test_the_coordinator_is_told_why_it_waits_but_no_path(enrolled, caplog, monkeypatch):
    def told():
        return "".join(text for text in caplog.messages if text.startswith("Waiting for"))

    def count_subjects():
        with enrolled.serving() as federation:
            return open_cohorts(federation).counts.subjects

    monkeypatch.setattr("federated.engines.grpc.agent.RECONSIDER_SECONDS", 0.1)
    edit(enrolled / HUB / "study.toml", "[consortium]", "[consortium]\nwait = 60\n")
    enrolled.approve("north", "south")
    atlas = (enrolled / "south/nodes.csv").rename(enrolled / "south/away")
    with ThreadPoolExecutor() as pool:
        counted = pool.submit(count_subjects)
        wait_for(lambda: "has not approved study" in told() and "own set-up has a fault" in told())
        assert "nodes.csv" not in told()
        atlas.rename(enrolled / "south/nodes.csv")
        enrolled.approve("west")
        assert counted.result() == 120
