from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat
from nilearn.connectome import ConnectivityMeasure, vec_to_sym_matrix
from scipy.linalg import logm
from scipy.stats import zscore
from sklearn.covariance import LedoitWolf, ledoit_wolf_shrinkage, shrunk_covariance
from sklearn.preprocessing import StandardScaler

from federated.engines.simulated import simulated_federation
from federated.errors import InputError
from federated.features.coordinator.preparation import prepare
from federated.features.edges import unfold
from federated.features.preparation import BASELINE, Preparation
from federated.features.tangent import TOLERANCE
from federated.features.transform import Transform
from federated.site.privacy.policy import Policy
from tests.cohorts import setups
from tests.features.preparers import Preparers, training_rows, unlabelled
from tests.site_files import edges, pearson

SIZES = (24, 16, 33)
EVERYTHING = Preparation(tangent=True, standardize=True, remove_covariates=True, combat=True)
TRAINS = np.concatenate([training_rows(size, 1) for size in SIZES])
SITE = np.repeat(range(len(SIZES)), SIZES)


def scans(seed, subjects, regions=12, volumes=60):
    rng = np.random.default_rng(seed)
    common = np.eye(regions) + 0.3 * np.random.default_rng(0).normal(size=(regions, regions))
    mixings = common + 0.1 * rng.normal(size=common.shape) + 0.15 * rng.normal(size=(subjects, *common.shape))
    return [zscore(rng.normal(size=(volumes, regions)) @ mixing) for mixing in mixings]


def people(seed, subjects):
    """Age, whose mean differs between sites, and sex."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.normal(10 + 5 * seed, 3, subjects), rng.integers(0, 2, subjects)])


def connectomes():
    return [
        unlabelled(
            np.array([pearson(scan) for scan in scans(k, size)]),
            people(k, size),
            shrinkage=np.array([ledoit_wolf_shrinkage(scan) for scan in scans(k, size)]),
        )
        for k, size in enumerate(SIZES)
    ]


def measurements(width=30):
    """With effects of age and sex, and a location and scale for each site."""
    rng, cohorts = np.random.default_rng(1), []
    slopes = rng.normal(size=(2, width)) / 3
    for k, size in enumerate(SIZES):
        noise = rng.normal(rng.normal(k, 1, width), rng.uniform(0.5, 2, width), (size, width))
        cohorts.append(unlabelled(noise + people(k, size) @ slopes, people(k, size)))
    return cohorts


def joined(cohorts, field):
    return np.concatenate([getattr(cohort, field) for cohort in cohorts])


def prepared(cohorts, preparation, split=1, **options):
    return np.concatenate(Preparers(cohorts, **options).prepare(preparation, split))


def test_tangent_features_are_nilearns_after_two_passes():
    sites = Preparers(connectomes())
    found = np.concatenate(sites.prepare(Preparation(tangent=True), 1))
    series = np.array([scan for k, size in enumerate(SIZES) for scan in scans(k, size)])
    measure = ConnectivityMeasure(kind="tangent").fit(list(series[TRAINS]))
    expected = np.array([edges(matrix) for matrix in measure.transform(list(series))])
    assert found.dtype == np.float32 and sites.passes == 2
    assert np.linalg.norm(found - expected) < TOLERANCE * np.linalg.norm(expected)


def test_further_shrinkage_is_scikit_learns_and_stays_with_the_model():
    class Shrunk(LedoitWolf):
        def fit(self, X, y=None):
            self.covariance_ = shrunk_covariance(super().fit(X).covariance_, 0.3)
            return self

    cohorts = connectomes()
    sites = Preparers(cohorts)
    sites.prepare(Preparation(tangent=True), 1)  # its matrices must not be used again
    found = sites.prepare(Preparation(tangent=True, shrinkage=0.3), 1)
    series = np.array([scan for k, size in enumerate(SIZES) for scan in scans(k, size)])
    measure = ConnectivityMeasure(Shrunk(), kind="tangent").fit(list(series[TRAINS]))
    expected = np.array([edges(matrix) for matrix in measure.transform(list(series))])
    assert np.linalg.norm(np.concatenate(found) - expected) < TOLERANCE * np.linalg.norm(expected)
    stored = Transform.from_arrays(sites.sites[0].transform.arrays(), expected.shape[1])
    np.testing.assert_allclose(stored.apply(cohorts[0].rows), found[0], atol=1e-5)


@pytest.mark.parametrize("settings", [{"shrinkage": 0.2}, {"tangent": True, "shrinkage": 20}])
def test_a_shrinkage_that_cannot_apply_is_refused(settings):
    with pytest.raises(InputError, match=r"^shrinkage"):
        Preparation(**settings)


@pytest.mark.parametrize(("subjects", "volumes"), [(1, 40), (2, 8), (5, 14), (30, 5), (30, 13)])
def test_the_reference_is_found_for_few_singular_or_flat_matrices(subjects, volumes):
    rows = np.array([pearson(scan) for scan in scans(volumes, subjects, volumes=volumes)]).round(4)
    rows[0, -11:] = 0  # the last region is flat
    sites = Preparers([unlabelled(rows)])
    (found,) = sites.prepare(Preparation(tangent=True))
    whitening, logs = unfold(sites.sites[0].transform.steps[0].whitening).astype(float), []
    for matrix in vec_to_sym_matrix(rows, diagonal=np.full((subjects, 12), 0.5**0.5)):
        spectrum, vectors = np.linalg.eigh(matrix)
        if spectrum[0] < 1e-3:
            matrix = 0.9 * (vectors * spectrum.clip(0)) @ vectors.T + 0.1 * np.eye(12)
        logs.append(logm(whitening @ matrix @ whitening))
    np.testing.assert_allclose(found, [edges(log) for log in logs], atol=1e-3)
    assert np.linalg.norm(np.mean(logs, axis=0)) < TOLERANCE * np.linalg.norm(logs) / subjects**0.5 + 1e-3


def test_standardisation_is_scikit_learns_at_any_magnitude():
    units = np.geomspace(1e-8, 1e8, 30) * (np.arange(30) != 3)
    cohorts = [replace(c, features=(c.features * (np.arange(30) != 5) + 0.1) * units) for c in measurements()]
    rows = joined(cohorts, "features")
    expected = StandardScaler().fit(rows[TRAINS]).transform(rows)
    np.testing.assert_allclose(prepared(cohorts, Preparation(standardize=True)), expected, atol=1e-5)


@pytest.mark.parametrize("source", [connectomes, measurements])
def test_masked_sums_teach_the_same_at_any_magnitude(source):
    cohorts, wanted = source(), replace(EVERYTHING, tangent=source is connectomes)
    units = 1 if wanted.tangent else np.geomspace(1e-5, 1e6, 600)
    cohorts = cohorts if wanted.tangent else [replace(c, features=c.features * units) for c in source(600)]
    sites = setups(
        [replace(c, labels=np.ones(len(c.ids), np.int8)) for c in cohorts], Policy(plain_sums=True)
    )
    with simulated_federation(sites, "local", masked=True) as federation:
        federation.begin()
        learnt = prepare(federation, wanted, 0)
    np.testing.assert_allclose(
        learnt.apply(cohorts[0].rows), Preparers(cohorts).prepare(wanted)[0], atol=1e-4
    )


def test_covariate_effects_are_those_of_a_regression_with_a_column_for_each_site():
    cohorts = measurements()
    rows, covariates = joined(cohorts, "features"), joined(cohorts, "covariates")
    design = np.column_stack([covariates, np.eye(3)[SITE]])
    slopes = np.linalg.lstsq(design[TRAINS], rows[TRAINS])[0][:2]
    expected = rows - (covariates - covariates[TRAINS].mean(axis=0)) @ slopes
    np.testing.assert_allclose(prepared(cohorts, Preparation(remove_covariates=True)), expected, atol=1e-5)


@pytest.mark.parametrize("remove", [False, True])
def test_combat_is_neurocombats(remove):
    cohorts = measurements()
    rows, covariates = joined(cohorts, "features")[TRAINS], joined(cohorts, "covariates")[TRAINS]
    table = pd.DataFrame({"site": SITE[TRAINS], "age": covariates[:, 0], "sex": covariates[:, 1]})
    peer = neuroCombat(rows.T, table, "site", continuous_cols=["age", "sex"] * remove)
    kept = peer["estimates"]["mod.mean"].T  # neuroCombat puts the covariates' effects back
    found = prepared(cohorts, Preparation(combat=True, remove_covariates=remove))[TRAINS]
    np.testing.assert_allclose(found, peer["data"].T - kept + kept.mean(axis=0), atol=1e-3)
    assert np.abs(found - rows).max() > 1


def test_combat_is_not_swayed_by_constant_features():
    cohorts = measurements()
    cohorts[1].features[:, 4] = 2  # at one site only
    padded = [replace(c, features=np.pad(c.features, ((0, 0), (0, 9)), constant_values=0.3)) for c in cohorts]
    found = prepared(padded, Preparation(combat=True))
    np.testing.assert_allclose(
        found[:, :30], prepared(cohorts, Preparation(combat=True)), atol=1e-6, equal_nan=False
    )
    np.testing.assert_allclose(found[:, 30:], 0.3, atol=1e-6)


def test_a_missing_covariate_leaves_the_features_as_they_are():
    cohorts = measurements()
    cohorts[0].covariates[:2] = np.nan  # a test row and a training row
    found = prepared(cohorts, Preparation(remove_covariates=True))
    np.testing.assert_allclose(found[:2], cohorts[0].features[:2], atol=1e-5)
    assert np.isfinite(found).all()


def test_the_baseline_needs_no_sum_and_refuses_no_site():
    covariates = np.column_stack([people(0, 7), np.full(7, np.nan), np.ones(7)])
    covariates[:2, 0] = np.nan
    sites = Preparers([unlabelled(np.ones((7, 1)), covariates)], min_count=9)
    scaler = StandardScaler().fit(covariates[training_rows(7, 1), :2])
    expected = np.pad(np.nan_to_num(scaler.transform(covariates[:, :2])), ((0, 0), (0, 2)))
    np.testing.assert_allclose(sites.prepare(BASELINE, 1)[0], expected, atol=1e-6)
    assert sites.terms == [[[]]]


def test_nothing_of_a_test_row_or_an_earlier_split_reaches_a_sum():
    usual, changed = Preparers(connectomes()), connectomes()
    for cohort in changed:
        tested = ~training_rows(len(cohort.ids), 1)
        cohort.features[tested] *= 0.5
        cohort.covariates[tested] += 7
    other = Preparers(changed)
    other.prepare(EVERYTHING, 2)
    other.terms.clear()
    first, second = (np.concatenate(sites.prepare(EVERYTHING, 1)) for sites in (usual, other))
    np.testing.assert_equal(usual.terms, other.terms)
    np.testing.assert_array_equal(first[TRAINS], second[TRAINS])
    assert (first[~TRAINS] != second[~TRAINS]).any()


def test_the_transform_gives_later_subjects_the_same_features():
    cohorts = connectomes()
    sites = Preparers(cohorts)
    features = sites.prepare(EVERYTHING, 1)[2]
    stored = Transform.from_arrays(dict(sorted(sites.sites[2].transform.arrays().items())), 66)
    rows = cohorts[2].rows
    one = replace(
        rows, features=rows.features[:1], covariates=rows.covariates[:1], shrinkage=rows.shrinkage[:1]
    )
    np.testing.assert_allclose(stored.apply(rows), features, atol=1e-5)
    np.testing.assert_allclose(stored.apply(one), features[:1], atol=1e-5)
    with pytest.raises(InputError, match="at least 10 subjects"):
        stored.for_new_site().apply(one)
    assert sites.prepare(Preparation())[2] is cohorts[2].features


def test_a_site_that_sits_out_is_treated_as_a_new_one():
    cohorts = connectomes()
    without, sitting = Preparers(cohorts[:2]), Preparers(cohorts, sits_out=2)
    expected = without.prepare(EVERYTHING, 1)
    first, second = (site.transform.for_new_site() for site in without.sites)
    np.testing.assert_equal(first.arrays(), second.arrays())  # so neither holds anything of its own site
    for found, rows in zip(
        sitting.prepare(EVERYTHING, 1), [*expected, first.apply(cohorts[2].rows)], strict=True
    ):
        np.testing.assert_allclose(found, rows, atol=1e-5)
    assert not any(array.any() for terms in sitting.terms for array in terms[2])


def test_folds_that_would_expose_a_few_subjects_are_refused():
    cohorts = [*measurements(), unlabelled(np.ones((9, 30)))]
    sites = Preparers(cohorts, min_count=5)
    sites.prepare(Preparation(standardize=True), 1)  # leaves out three of the nine
    with pytest.raises(InputError, match="folds are too small"):
        sites.prepare(Preparation(standardize=True), 2)
    with pytest.raises(InputError, match="at least 5 subjects"):
        prepared(cohorts[3:], Preparation(standardize=True), min_count=5)


def test_a_covariate_that_singles_somebody_out_stays_out_of_the_sums():
    cohorts = measurements()
    cohorts[0].covariates[:, 1] = np.arange(24) == 1
    sites = Preparers(cohorts, min_count=5)
    sites.prepare(Preparation(remove_covariates=True))
    _, _, with_age, with_sex = sites.terms[2][0]
    assert with_age.all() and not with_sex.any()
    with pytest.raises(InputError, match="Covariate 2 sets apart too few"):
        prepared(cohorts[:1], Preparation(remove_covariates=True), min_count=5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: replace(c, covariates=c.covariates + np.array([0, 1])),
            "0 and 1 at one site and as 1 and 2",
        ),
        (lambda c: replace(c, covariates_in_words=(1,)), "Covariate 2 is written in words"),
        (lambda c: replace(c, covariates=None), "no covariates"),
        (lambda c: replace(c, connectivity="fisher_z"), "not from fisher_z"),
        (lambda c: replace(c, features=c.features * 3), "from -1 to 1"),
        (lambda c: replace(c, features=c.features[:, 1:]), "each pair of regions"),
    ],
)
def test_what_cannot_be_learnt_is_refused(change, message):
    first, *others = connectomes()
    with pytest.raises(InputError, match=message):
        prepared([change(first), *others], EVERYTHING)
