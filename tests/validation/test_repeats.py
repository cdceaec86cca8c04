"""Repeat scans are found without labels, and then cannot make noise look like a finding."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from federated import MultisiteSVC, MultisiteSVCCV, run_study
from federated.analyses.linear.site.fits import Fits
from federated.analyses.linear.site.solver import Solution
from federated.data.cohort import Cohort
from federated.protocol.recovery_pb2 import RecallRequest
from federated.protocol.scoring_pb2 import Predictions, SearchRequest
from federated.simulation import simulate
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.validation.layout import FINAL, Layout
from federated.validation.site.evaluation import Evaluation
from federated.validation.site.repeats import find_repeats, merged


def scans(counts, reliability, columns=435, seed=0):
    """Each person's own pattern and each session's noise, in any order. The labels are unrelated to both."""
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    own, noise = rng.normal(size=(len(counts), columns))[person], rng.normal(size=(len(person), columns))
    return np.sqrt(reliability) * own + np.sqrt(1 - reliability) * noise, person


def together(codes):
    return np.equal.outer(codes, codes)


def joined(features):
    return len(features) - len(set(find_repeats(features)))


@pytest.mark.parametrize("reliability", [0.6, 0.9, 1])
@pytest.mark.parametrize(
    "counts",
    [[2] * 80, [2] * 8, [10] * 10, [1, 2, 3, 4] * 12, [2] + [1] * 60, [2] * 8 + [1] * 60, [6] * 3 + [1] * 60],
)
def test_each_person_is_found_whatever_the_units(counts, reliability):
    features, person = scans(counts, reliability)
    features = np.exp(features) * np.geomspace(1e-3, 1e6, 435)
    np.testing.assert_array_equal(together(find_repeats(features)), together(person))


@pytest.mark.parametrize(("people", "columns"), [(60, 2), (60, 4), (4, 50), (600, 30)])
def test_copies_are_found_in_small_tables(people, columns):
    features, person = scans([2] * people, 1, columns)
    np.testing.assert_array_equal(together(find_repeats(features)), together(person))


def test_copies_are_found_among_many_binary_columns():
    features, person = scans([2] * 10 + [1] * 40, 1, 1000)
    np.testing.assert_array_equal(together(find_repeats(features > 0.5)), together(person))


@pytest.mark.parametrize("columns", [1, 3, 12, 60, 600])
@pytest.mark.parametrize("subjects", [1, 6, 30, 150])
def test_unrelated_people_stay_apart(subjects, columns):
    rng = np.random.default_rng(subjects + columns)
    noise, trait = rng.normal(size=(subjects, columns)), rng.normal(size=(subjects, 1))
    rank = np.arange(subjects)[:, None] / subjects
    tables = {
        "binary": noise > 0.5,
        "questionnaire": (noise + 2 * trait).round().clip(0, 4),
        "skewed, in mixed units": np.exp(noise * np.exp(trait)) * np.geomspace(1, 1e6, columns),
        "one trait": trait + 0.01 * noise,
        "equal classes": noise + 3 * (rank < 0.5),
        "unequal classes": noise + 3 * (rank < 0.25) * (subjects > 6),
        "rows of zeros": noise * (rank > 0.2),
        "constant": np.ones_like(noise),
    }
    assert {name: joined(table) for name, table in tables.items()} == dict.fromkeys(tables, 0)


@pytest.mark.parametrize("effect", [0, 0.3, 1])
@pytest.mark.parametrize("regions", [6, 30])
def test_simulated_subjects_stay_apart(regions, effect):
    study = simulate(regions=regions, sites=4, subjects=200, effect=effect)
    assert [joined(study.features[study.sites == site]) for site in set(study.sites)] == [0] * 4


def test_repeats_are_found_within_strongly_different_classes():
    features, person = scans([2] * 6 + [1] * 70, 0.9)
    np.testing.assert_array_equal(
        together(find_repeats(features + 3 * (person % 4 == 0)[:, None])), together(person)
    )


def test_real_tables_have_only_their_known_repeat(shared):
    files = sorted((shared / "abide" / "freesurfer").iterdir())
    table = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in files], axis=1)
    found = set()
    for _, site in table.groupby(table.index.str.partition("_").get_level_values(0)):
        found |= set(site.index[together(find_repeats(site.to_numpy())).sum(axis=0) > 1])
    # The other pairs that stand out have the same sex and diagnosis, and are probably the same people.
    assert {"UM_1_0050279", "UM_1_0050286"} <= found
    assert len(found) <= 10
    for name in ("FNC", "SBM"):
        assert not joined(pd.read_csv(shared / "mlsp2014" / f"train_{name}.csv", index_col=0).to_numpy())


def test_halves_of_real_scans_find_each_other(shared):
    series = [np.load(path).astype(float) for path in sorted((shared / "abide" / "timeseries").glob("USM*"))]
    series = [each for each in series if each.std(axis=0).all()]
    edges = np.tril_indices(200, -1)
    assert not joined(np.array([np.corrcoef(each.T)[edges] for each in series]))
    codes = find_repeats(
        np.array([np.corrcoef(h.T)[edges] for each in series for h in np.array_split(each, 2)])
    )
    assert (codes[::2] == codes[1::2]).mean() > 0.95
    assert len(set(codes)) > 0.95 * len(series)


def test_merging_is_transitive_and_keeps_codes():
    assert merged(np.array([7, 7, 3, 3, 5, 9]), np.array([0, 1, 1, 2, 3, 2])).tolist() == [3, 3, 3, 3, 5, 3]


def cohort_of(features, person, **fields):
    return Cohort(tuple(map(str, person)), features, (2 * (person % 2) - 1).astype(np.int8), **fields)


def test_no_split_parts_a_person_or_a_family():
    features, person = scans([2] * 40, 0.8)
    families = np.arange(80)
    families[person == 1] = [0, 200]  # one scan is listed with a stranger's, so both go with that person
    whole = np.where(person == 1, person[0], person)
    evaluation = Evaluation(cohort_of(features, person, groups=families), 1, b"")
    evaluation.start_search(SearchRequest(folds=3, points=1, nested=True, permutations=2))
    for split in range(-3, Layout(3, 1, True, 2).n_splits + 1):
        trains = evaluation.training_rows(split)
        assert split == FINAL or trains.any() != trains.all()
        assert not set(whole[trains]) & set(whole[~trains])


def test_a_held_out_scan_of_someone_who_trained_is_not_scored():
    features, person = scans([2] * 20 + [1] * 40, 0.8)
    held_out = np.arange(80) >= 50
    evaluation = Evaluation(replace(cohort_of(features, person), held_out=held_out), 1, b"")
    evaluation.record(FINAL, np.zeros(0, np.uint8), np.arange(80.0))
    new = np.flatnonzero(~np.isin(person, person[:50]))
    assert 10 < len(new) < 25
    assert evaluation.predictions(Predictions()).decisions.tolist() == [new.tolist()]


@pytest.mark.parametrize(
    ("counts", "reliability"), [([2] * 160, 1), ([2] * 160, 0.4), ([5] * 120, 0.6), ([2, 1, 1] * 70, 0.9)]
)
def test_noise_scores_at_chance(counts, reliability):
    features, person = scans(counts, reliability)
    search = MultisiteSVCCV(lam=0.001, gamma=0.1).fit(features, person % 2, sites=person // 2 % 2)
    assert search.auc_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("coupling", ["pooled", "shared"])
def test_people_who_were_scanned_at_two_sites_are_tested_at_both_at_once(coupling):
    features, person = scans([2] * 120 + [1] * 40, 0.8)
    sites = np.isin(np.arange(280), np.unique(person, return_index=True)[1]) & (person < 140)
    features[sites] += np.random.default_rng(1).normal(size=435)
    search = MultisiteSVCCV(coupling=coupling, lam=0.001, gamma=0.1, mu=10, cv=4, nested=True)
    assert search.fit(features, person % 2, sites=sites).auc_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("nested", [False, True])
def test_a_site_with_fewer_people_than_folds_takes_part(nested):
    (small, few), (large, many) = scans([3] * 4, 1), scans([1] * 60, 1, seed=1)
    labels = np.concatenate([few, many]) % 2
    features = np.vstack([small, large]) + np.outer(labels, np.arange(435) < 10) * 2
    search = MultisiteSVCCV(lam=0.01, gamma=0.1, nested=nested, loss="logistic")
    sites = [0] * 12 + [1] * 60
    assert search.fit(features, labels, sites=sites).auc_ > 0.9
    assert search.score(features, labels, sites=sites) > 0.9
    assert np.isfinite(search.predict_proba(features, sites)).all()


def test_a_single_fit_looks_for_no_repeats(monkeypatch):
    for module in ("site.grouping", "site.shared_people"):
        monkeypatch.setattr(
            f"federated.validation.{module}.find_repeats", lambda *_: pytest.fail("it looked")
        )
    features, person = scans([2] * 10, 1)
    assert MultisiteSVC(coupling="shared").fit(features, person % 2, sites=np.arange(20) % 2).coef_.any()


def study_of(folder, features, model, data="", **columns):
    pd.DataFrame(features).add_prefix("f").assign(**columns).to_csv(folder / "table.csv", index_label="id")
    data += '\nsubjects = "table.csv"\nid = "id"\nsite = "site"\nlabel = "dx"\ncase = [1]\ncontrol = [0]'
    (folder / "study.toml").write_text(
        f'[data]\n{data}\nkind = "features"\ncolumns = ["f*"]\n[model]\n{model}'
    )
    return run_study(folder / "study.toml", out=folder / "results", engine="local")


def listed(folder):
    return pd.concat(map(pd.read_csv, (folder / "results" / "sites").glob("*/repeats.csv")))


@pytest.mark.parametrize("model", ["lam = 0.001\ngamma = 0.1", 'classifier = "gp"'])
def test_a_study_of_noise_scores_at_chance_though_no_column_tells_of_the_repeats(model, tmp_path):
    features, person = scans([2] * 120, 0.8, 200)
    results = study_of(tmp_path, features, model, dx=person % 2, site=person // 2 % 2)
    assert results["estimate"]["within_site_auc"]["value"] == pytest.approx(0.5, abs=0.12)
    found = listed(tmp_path).sort_values("id").person.to_numpy()
    np.testing.assert_array_equal(together(found), together(person))


def test_a_study_follows_people_across_its_simulated_sites(tmp_path):
    features, person = scans([2] * 140 + [1] * 20, 0.8, 300)
    is_first = np.isin(np.arange(300), np.unique(person, return_index=True)[1])
    tested = (is_first & (person < 20)) | (person >= 140)
    model, data = 'coupling = "pooled"\nlam = 0.001\ngamma = 0.1', "held_out = { test = 1 }"
    results = study_of(tmp_path, features, model, data, dx=person % 2, site=1 * is_first, test=1 * tested)
    assert results["estimate"]["within_site_auc"]["value"] == pytest.approx(0.5, abs=0.12)
    assert results["held_out"]["subjects"] == 20
    assert (
        listed(tmp_path).groupby("person").id.apply(lambda ids: len(set(person[ids]))).tolist() == [1] * 140
    )
    assert not list(tmp_path.rglob("sample*"))


def test_fits_to_other_folds_are_not_taken_from_checkpoints(tmp_path, monkeypatch):
    cohort = cohort_of(*scans([2] * 10, 1))

    def recall():
        site = Site(SiteSetup("one", cohort, tmp_path, secret=b""))
        site.evaluation.start_search(SearchRequest(folds=2, points=1))
        fits = site.part(Fits)
        (held,) = fits.recall(RecallRequest(study="s", stage="search", attempt=1, keys=[1], attempts=[1]))
        fits.keep(1, Solution(np.ones(435), 0.0, np.arange(20.0)))
        return held

    with monkeypatch.context() as blind:
        blind.setattr(
            "federated.validation.site.grouping.find_repeats", lambda features: np.arange(len(features))
        )
        assert [recall(), recall()] == [0, 1]
    assert [recall(), recall()] == [0, 1]
