import numpy as np
import pandas as pd
import pytest

from federated.data.loading import load_cohort, screening_sums, site_names, split_into_sites
from federated.errors import InputError, SubjectError
from tests.site_files import ATLAS


def test_missing_labels_are_left_out_and_codes_compare_by_value(folder):
    folder.subjects(11, dx=["n/a", "N/A", -999, "-9999.0", "pending", "", "1.0", " 01", "td", "ADHD ", "tbc"])
    cohort = folder.load(case=[1, "adhd"], control="TD", missing="TBC")
    assert (cohort.labels.tolist(), cohort.excluded) == ([1, 1, -1, 1], {"no dx": 7})


def test_a_label_that_is_neither_is_refused_until_dropped(folder):
    folder.subjects(3, dx=[0, 1, 7])
    with pytest.raises(SubjectError, match=r"Line 4 .*neither case nor control.*'7'") as caught:
        folder.load()
    assert "7" not in caught.value.cause
    assert folder.load(drop={"dx": 7}).excluded == {"dropped by dx": 1}


def test_row_filters_and_required_fields(folder):
    folder.subjects(6, age=[6, 7, 21, 22, 10, 10], qc=["ok"] * 4 + ["fail", "OK"], hand=[*"RRRRR", "n/a"])
    cohort = folder.load(keep={"Age": {"min": 7, "max": 21}, "QC": "ok"}, require="hand")
    assert cohort.ids == ("2", "3")
    assert cohort.excluded == {"not kept by Age": 2, "not kept by QC": 1, "no hand": 1}


@pytest.mark.parametrize("seed", range(4))
def test_screening_from_sums_is_screening_the_pooled_table(folder, seed):
    rng = np.random.default_rng(seed)
    sites = np.repeat(list("abc"), 10)
    table = pd.DataFrame({"iq": rng.normal(100, 15, 30), "fd": rng.gamma(2, 0.1, 30) + 0.3 * (sites == "c")})
    folder.subjects(30, site=sites, iq=table.iq, fd=table.fd)
    data = folder.settings(site="site", within_sd={"iq": 1.5, "fd": 1.2})
    totals = sum(screening_sums(data, site) for site in "abc")
    inside = ((table - table.mean()).abs() <= table.std() * [1.5, 1.2]).all(axis=1)
    assert 0 < inside.sum() < 30

    kept = []
    for site in "abc":  # each from a table of its own rows only, as a real site has
        rows = table[sites == site]
        folder.table(rows.index + 1, iq=rows.iq, fd=rows.fd)
        own = folder.settings(within_sd={"fd": 1.2, "iq": 1.5})
        kept += load_cohort(own, ATLAS, site, workspace=None, screening=totals).ids
    assert kept == [str(i + 1) for i in np.flatnonzero(inside)]


def test_missing_values_do_not_enter_the_sums(folder):
    folder.subjects(4, iq=[100, -999, 110, "pending"])
    assert screening_sums(folder.settings(within_sd={"iq": 2}), None).tolist() == [[2, 210, 22100]]
    assert screening_sums(folder.settings(), None).size == 0


def test_text_in_a_screened_column(folder):
    folder.subjects(2, iq=[100, "high"])
    with pytest.raises(SubjectError, match=r"Line 3.*'high'.*`missing`"):
        folder.load(within_sd={"iq": 2})


def test_site_names_are_those_with_usable_subjects(folder):
    folder.subjects(7, site=["NYU", "nyu ", "NYU", "3.0", "3", "", "gone"], dx=[0, 1, 0, 1, 0, 1, ""])
    assert site_names(folder.settings(site="site")) == ["3", "NYU"]
    assert split_into_sites(folder.settings(site="site"), labelled=False).names == ["3", "NYU", "gone"]
    assert folder.load(at="NYU", site="site").ids == ("1", "2", "3")


def test_groups_and_the_held_out_set(folder):
    folder.subjects(6, family=["x", "", "X", "", "y", "y"], set=["train"] * 4 + ["Test", "test"])
    cohort = folder.load(group="family", held_out={"set": "test"})
    assert cohort.groups.tolist() == [0, 1, 0, 2, 3, 3]
    assert cohort.held_out.tolist() == [False] * 4 + [True] * 2
    with pytest.raises(SubjectError, match="group is split"):
        folder.load(group="family", held_out={"id": 6})


def test_prediction_needs_no_label_and_no_training_column(folder):
    folder.subjects(2)
    folder.write("subjects.csv", "id\n1\n2\n")
    data = folder.settings(group="family", within_sd={"iq": 2}, keep={"dx": [0, 1]})
    assert load_cohort(data, ATLAS, None, workspace=None, labelled=False).labels.tolist() == [0, 0]
    with pytest.raises(InputError, match="no column 'dx'"):
        load_cohort(data, ATLAS, None, workspace=None)


def test_a_repeated_row_counts_once(folder):
    folder.subjects(2)
    folder.table([1, 2, "001"], dx=[0, 1, 0])
    assert folder.load().excluded == {"repeats another row": 1}


def test_tables_are_joined_on_the_id(folder):
    folder.subjects(3)
    folder.write("motion.tsv", "fd\tID\n0.9\tsub-03\n0.1\tsub-01\n")
    tables = {"subjects": ["subjects.csv", "motion.tsv"]}
    assert folder.load(**tables, keep={"fd": {"max": 0.5}}).ids == ("1",)
    folder.write("motion.tsv", "id\tdx\n1\t1\n")
    with pytest.raises(SubjectError, match="two values"):
        folder.load(**tables)


def test_nobody_left_says_why(folder):
    folder.subjects(2, dx=["", ""])
    with pytest.raises(SubjectError, match=r"no dx \(2\)"):
        site_names(folder.settings())


def test_a_thousands_separator_is_not_read_as_a_decimal_mark(folder):
    folder.subjects(2, volume=['"1,350"', 900])
    with pytest.raises(SubjectError, match=r"two ways.*'1,350'"):
        folder.load(keep={"volume": {"max": 1000}})
    folder.table([1, 2], volume=['"1,350"', '"2,5"'])
    assert folder.load(keep={"volume": {"max": 2}}).ids == ("1",)


@pytest.mark.parametrize("setting", ["keep", "drop"])
@pytest.mark.parametrize("slip", ["fial", "failed"])
def test_a_misspelt_value_stops_training(folder, setting, slip):
    folder.subjects(4, qc=["pass", "fail", "pass", "maybe"])
    with pytest.raises(SubjectError, match=f"'{slip}', and 'qc' has 'fail'") as caught:
        folder.load(**{setting: {"qc": [slip, "maybe"]}})
    assert "fail" not in caught.value.cause


@pytest.mark.parametrize(("present", "absent"), [("male", "female"), ("site1", "site2"), ("pass", "fail")])
def test_a_value_that_may_rightly_match_nobody_is_only_pointed_out(folder, caplog, present, absent):
    folder.subjects(2, kind=[present] * 2)
    site_names(folder.settings(drop={"kind": absent}))
    assert f"`drop` lists '{absent}'" in caplog.text
