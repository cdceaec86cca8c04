"""What each site works out for itself, against its own files and other libraries."""

import csv
import json
import stat

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score, roc_auc_score

from federated import compare_study, run_study
from federated.analyses.linear.site.weights import SiteModel
from federated.analyses.statistics.analysis import Statistics
from federated.consortium.pages import draw
from federated.results.own import read_own, returned_to
from tests.analyses.blocks.studies import write_table
from tests.consortium.deployment import HUB, MULTITASK, edit
from tests.outcomes.studies import add_columns
from tests.report.pages import Page

DIAGNOSIS = 'label = "diagnosis"\ncase = ["case"]\ncontrol = ["control"]'
FILES = 'files = "matrices/{id}.npy"\nkind = "correlation"'
SMALL = '[model]\nlam = 0.03\ngamma = 0.004\nloss = "{}"\n{}\n[validation]\nfolds = 3\n'


@pytest.fixture(autouse=True)
def _no_other_work(monkeypatch):
    monkeypatch.setattr("federated.study.deployment.check_overlap", lambda *_: None)
    for module in ("running", "comparison"):
        monkeypatch.setattr(f"federated.study.{module}.draw_safely", lambda *_: None)
    monkeypatch.setattr("federated.report.folder.shareable_page", lambda _: b"")
    monkeypatch.setattr("federated.report.page.gallery.render", lambda *_: b"<svg/>")  # see test_results.py


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def cases_at(sites, name):
    return np.array([row["diagnosis"] == "case" for row in rows_of(sites / name / "subjects.csv")])


def edges_at(sites, name):
    ids = [row["id"] for row in rows_of(sites / name / "subjects.csv")]
    return np.array([np.load(sites / name / f"matrices/{each}.npy")[np.tril_indices(12, -1)] for each in ids])


def hold_out_and_add_age(sites):
    for seed, name in enumerate(sites.names):
        is_case = cases_at(sites, name)
        age = 30 + 3 * is_case + 4 * np.random.default_rng(seed).normal(size=len(is_case))
        add_columns(sites / name / "subjects.csv", years=age, test=np.arange(len(age)) % 3 // 2)
        more = 'covariates = ["years"]\nheld_out = { test = [1] }'
        edit(sites / name / "site.toml", DIAGNOSIS, f"{DIAGNOSIS}\n{more}")


def finish(sites, model=MULTITASK, run=run_study):
    """The study's restricted results, and north's files, own results and page."""
    edit(sites / HUB / "study.toml", MULTITASK, model)
    for name in sites.names:
        (sites / name / "state/secret").write_bytes(name.encode().ljust(32))
    sites.approve()
    with sites.agents():
        results = run(sites / HUB / "study.toml", sites / HUB / "out")
    (files,) = returned_to(sites / "north/state/study-1")
    assert draw(files) == [] and not (sites / "north/state/site.log").exists()
    return results, files, read_own(next(iter(files.own_files().values()))), Page(files.own_page)


def predictions(sites, part):
    (path,) = (sites / "north").glob("state/study-1/predictions-*.csv")
    return [row for row in rows_of(path) if row["scored_in"] == part]


def weights_at_north(sites):
    return SiteModel.load(next((sites / "north").glob("state/study-1/weights-*.npz"))).weights


def of_covariates(results):
    return results["confounds"]["estimate"]["within_site_auc"]["value"]


def assert_sites_average_to(results, sites, score):
    paths = (sites / name / "state/study-1/results/restricted/site-results.json" for name in sites.names)
    each = list(map(read_own, paths))
    mean = np.average(list(map(score, each)), weights=[own["cohort"]["subjects"] for own in each])
    assert mean == pytest.approx(score(results), abs=0.001)


def test_a_site_that_releases_nothing_has_its_own_cohort_scores_and_weights(enrolled):
    hold_out_and_add_age(enrolled)
    results, files, own, page = finish(enrolled)
    assert all("withheld" in site["cross_validation"] for site in results["sites"])
    tested, table = predictions(enrolled, "held_out"), rows_of(enrolled / "north/subjects.csv")
    auc = roc_auc_score([row["outcome"] == "case" for row in tested], [float(r["decision"]) for r in tested])
    assert own["held_out"]["intervals"]["within_site_auc"]["value"] == pytest.approx(auc)
    ages = [float(row["years"]) for row in table if (row["test"], row["diagnosis"]) == ("0", "case")]
    assert own["cohort"]["cases"] == len(ages)
    assert own["participants"]["table"][0]["training"][0]["mean"] == pytest.approx(np.mean(ages))
    (largest,), weights = own["weights"], weights_at_north(enrolled)
    assert largest["values"] == sorted(weights[weights != 0], key=abs, reverse=True)[:30]
    assert weights[largest["largest"]].tolist() == largest["values"]

    assert_sites_average_to(results, enrolled, lambda of: of["cross_validation"]["within_site_auc"])
    assert_sites_average_to(results, enrolled, of_covariates)
    whole = results["estimate"]["within_site_auc"]
    here = own["estimate"]["within_site_auc"]
    assert here["high"] - here["low"] > whole["high"] - whole["low"]

    assert "(uncorrected)" in page.text and "better than years alone" in page.text
    assert {"estimates", "roc", "block-0-brain", "block-0-support"} <= set(page.figures)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (files.folder, *files.folder.rglob("*"))}
    assert modes == {0o600, 0o700}


def test_a_number_is_scored_in_its_own_unit(enrolled):
    for name in enrolled.names:
        is_case = cases_at(enrolled, name)
        add_columns(enrolled / name / "subjects.csv", score=100 + 9 * is_case + np.arange(len(is_case)) % 4)
        edit(enrolled / name / "site.toml", DIAGNOSIS, 'target = "score"')
    _, _, own, page = finish(enrolled, SMALL.format("squared", ""))
    true, found = np.array(
        [(r["outcome"], r["decision"]) for r in predictions(enrolled, "cross_validation")], float
    ).T
    assert own["estimate"]["within_site_r2"]["value"] == pytest.approx(r2_score(true, found))
    assert own["estimate"]["mean_error"]["value"] == pytest.approx(np.abs(true - found).mean())
    assert "speaks for a higher target" in page.text and "uncorrected" not in page.text


def test_each_of_several_classes_has_its_weights_even_one_that_the_site_lacks(enrolled):
    for name in enrolled.names:
        is_case = cases_at(enrolled, name)
        add_columns(
            enrolled / name / "subjects.csv",
            dx=is_case * (1 + np.arange(len(is_case)) % 2 * (name != "north")),
        )
        edit(
            enrolled / name / "site.toml",
            DIAGNOSIS,
            'label = "dx"\nclasses = { well = 0, mild = 1, severe = 2 }',
        )
    _, _, own, page = finish(enrolled, SMALL.format("hinge", 'classes = ["well", "mild", "severe"]'))
    assert [each["nonzero"] for each in own["weights"]] == np.count_nonzero(
        weights_at_north(enrolled), 1
    ).tolist()
    assert "Class severe against the rest Every weight is zero" in page.text and "Called mild" in page.text


def test_blocks_have_their_own_weights_and_are_not_taken_for_the_covariates(enrolled):
    hold_out_and_add_age(enrolled)
    ids = [row["id"] for name in enrolled.names for row in rows_of(enrolled / name / "subjects.csv")]
    is_case = np.concatenate([cases_at(enrolled, name) for name in enrolled.names])
    values = (np.random.default_rng(0).normal(size=(len(ids), 4)) + is_case[:, None]) * [1, 10, 100, 1000]
    write_table(enrolled / "volumes.csv", ids, values)
    blocks = (
        '[blocks.volumes]\nfiles = "../volumes.csv"\nkind = "features"\n[blocks.edges]\natlas = "nodes.csv"'
    )
    for name in enrolled.names:
        edit(site := enrolled / name / "site.toml", 'atlas = "nodes.csv"', "")
        edit(site, FILES, f"{blocks}\n{FILES}")
    edit(
        enrolled / HUB / "study.toml",
        'atlas = "nodes.csv"',
        '[blocks.edges]\natlas = "nodes.csv"\n[blocks.volumes]',
    )
    results, _, own, page = finish(enrolled, SMALL.format("squared_hinge", ""))
    edges, volumes = own["weights"]
    expected = weights_at_north(enrolled)[66:] * values[: len(cases_at(enrolled, "north"))].std(axis=0)
    np.testing.assert_allclose(volumes["values"], expected[volumes["largest"]], rtol=1e-4)
    assert volumes["values"] and not edges["per_deviation"] and "Block volumes" in page.text
    assert_sites_average_to(results, enrolled, of_covariates)


def test_a_comparison_has_every_models_scores_and_a_gaussian_process_has_correlations(enrolled):
    model = SMALL.format("hinge", "") + '[compare]\nmodels = ["gp", "multitask-elastic_net"]'
    _, files, own, page = finish(enrolled, model, compare_study)
    assert files.is_comparison and {"gp", "multitask-elastic_net"} <= {row[0] for row in page.rows}
    (saved,) = (enrolled / "north").glob("state/study-1/gp-*.npz")
    enrolled.run("north", f"predict {saved} site.toml --out gp.csv")
    decisions = [float(row["decision"]) for row in rows_of(enrolled / "north/gp.csv")]
    (largest,), correlations = own["weights"], np.corrcoef(decisions, edges_at(enrolled, "north").T)[0, 1:]
    np.testing.assert_allclose(largest["values"], correlations[largest["largest"]], atol=1e-3)


def test_the_private_model_is_scored_without_noise(enrolled):
    hold_out_and_add_age(enrolled)
    _, _, own, page = finish(enrolled, '[model]\nclassifier = "private"\nepsilon = 2\ndelta = 1e-5\n')
    (saved,) = (enrolled / "north").glob("state/study-1/weights-*.npz")
    enrolled.run("north", f"predict {saved} site.toml --out private.csv")
    decisions = np.array([float(row["decision"]) for row in rows_of(enrolled / "north/private.csv")])
    auc = roc_auc_score(cases_at(enrolled, "north")[2::3], decisions[2::3])
    assert own["scores"]["held_out"]["within_site_auc"]["value"] == pytest.approx(auc, abs=0.001)
    assert "own part, at all sites" in page.text
    assert "the same at every site" in page.text and "block-0-brain" in page.figures


def test_statistics_are_those_of_the_site_alone_and_one_class_is_no_fault(enrolled):
    for name in enrolled.names:
        edit(enrolled / name / "site.toml", "plain_sums = false", "plain_sums = true")
    table = enrolled / "west/subjects.csv"
    table.write_text(table.read_text().replace(",case", ",control"))
    _, _, own, page = finish(enrolled, '[analysis]\nname = "statistics"\n')
    edges, is_case = edges_at(enrolled, "north"), cases_at(enrolled, "north")
    expected = stats.ttest_ind(edges[is_case], edges[~is_case]).statistic
    np.testing.assert_allclose(Statistics.result_in(own).findings.t, expected, atol=1e-3)
    assert {"effects", "brain"} <= set(page.figures) and "at 3 sites" in page.text
    (west,) = returned_to(enrolled / "west/state/study-1")
    assert draw(west) == [] and "Nothing can be tested here" in Page(west.own_page).text


def test_a_fault_in_a_sites_own_results_is_logged_there_and_the_study_goes_on(enrolled, monkeypatch):
    monkeypatch.setattr("federated.analyses.classifier.own_scores", lambda *_: json.loads("patient-7"))
    edit(enrolled / HUB / "study.toml", MULTITASK, SMALL.format("hinge", ""))
    enrolled.approve()
    with enrolled.agents():
        assert run_study(enrolled / HUB / "study.toml", enrolled / HUB / "out")["estimate"]
    assert "own results could not be worked out" in (enrolled / "north/state/site.log").read_text()
