"""The statistics from sums, against statsmodels on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.multitest import multipletests

from federated import InputError, edgewise_test, load_study
from federated.atlas import Atlas
from tests.analyses.statistics.pooled import assert_matches, fit, rows
from tests.docs.pages import ROOT


@pytest.mark.parametrize("masked", [False, True])
def test_two_groups_match_the_pooled_fit_with_gaps_and_categories(masked):
    X, y, sites, covariates = rows()
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < 0.1] = X[sites == 1, 3] = np.nan
    covariates["scanner"] = rng.choice(["Philips", "Siemens", "GE"], len(y))
    covariates["of_the_site"] = sites**2
    covariates.loc[[3, 50], "age"] = np.nan
    y[sites == 3] = 0
    found = edgewise_test(X, np.array(["control", "patient"])[y], sites, covariates, masked=masked)
    fits = assert_matches(found, X, y, sites, covariates)
    assert found.q == pytest.approx(multipletests(found.p, method="fdr_bh")[1])
    assert found.effect == pytest.approx([each.params[0] / np.sqrt(each.scale) for each in fits])
    assert found.counts.incomplete == 2 and (found.q[:6] < 0.05).sum() >= 4


@pytest.mark.parametrize(
    ("control", "patient", "case"),
    [("control", "autism", None), ("TD", "ASD", None), ("HC", "SZ", None), (2, 1, 1), ("b", "a", "a")],
)
def test_effects_are_cases_less_controls_whatever_they_are_called(control, patient, case):
    X, y, sites, _ = rows()
    found = edgewise_test(X, np.where(y, patient, control), sites, case=case)
    assert found.t == pytest.approx(edgewise_test(X, y, sites).t) and found.counts.cases == y.sum()


def test_the_interval_of_d_is_near_the_exact_one():
    X, y, _, _ = rows(sizes=[120], columns=7)
    found, root = edgewise_test(X, y), np.sqrt(y.sum() * (1 - y).sum() / len(y))
    assert found.t == pytest.approx(stats.ttest_ind(X[y == 1], X[y == 0]).statistic)
    assert found.effect == pytest.approx(found.t / root)
    for end, level in ((found.effect_low, 0.975), (found.effect_high, 0.025)):
        assert stats.nct.cdf(found.t, found.df, end * root) == pytest.approx(level, abs=0.003)


def test_a_number_gives_the_partial_correlation():
    X, _, sites, covariates = rows()
    age = covariates.pop("age").to_numpy()
    found = edgewise_test(X, age, sites, covariates)
    fits = assert_matches(found, X, age, sites, covariates)
    assert found.effect == pytest.approx(
        [f.tvalues[0] / np.hypot(f.tvalues[0], f.df_resid**0.5) for f in fits]
    )
    alone, plain = edgewise_test(X[:30], age[:30]), stats.pearsonr(X[:30, 0], age[:30])
    assert (alone.effect_low[0], alone.effect_high[0]) == pytest.approx([*plain.confidence_interval()])


def test_masked_sums_keep_their_precision_in_any_units():
    X, y, sites, covariates = rows(columns=600)
    usual = edgewise_test(X, y, sites, covariates)
    units = np.logspace(-15, 15, 600)
    covariates["age"] = covariates["age"] * 1e9 + 1e12
    found = edgewise_test((X + 1e4) * units, y, sites, covariates, masked=True)
    np.testing.assert_allclose(found.t, usual.t, rtol=1e-6)
    np.testing.assert_allclose(found.estimate / units, usual.estimate, rtol=1e-6)
    np.testing.assert_allclose(found.heterogeneity.Q, usual.heterogeneity.Q, rtol=1e-6)


def test_a_flat_region_is_missing_but_a_count_of_zero_is_not():
    X, y, sites, _ = rows()
    edges = np.flatnonzero((np.array(np.tril_indices(9, -1)) == 2).any(axis=0))
    gaps = X.copy()
    X[np.ix_([0, 40, 41], edges)], gaps[np.ix_([0, 40, 41], edges)] = 0, np.nan
    assert_matches(edgewise_test(X, y, sites), gaps, y, sites, None, edges)
    counts = np.floor(np.abs(X))
    assert_matches(edgewise_test(counts, y, sites), counts, y, sites, None, edges)


def test_columns_that_cannot_be_tested_are_nan_and_spoil_no_other():
    X, y, sites, covariates = rows()
    X[:, 10], X[:, 11], X[:, 12], X[:, 13] = 0.1, np.nan, sites / 3, covariates["age"]
    X[y == 1, 14] = np.nan
    found = edgewise_test(X, y, sites, covariates, permutations=99, masked=True)
    for values in (found.t, found.q, found.effect, found.p_fwe, found.heterogeneity.I2):
        assert np.flatnonzero(np.isnan(values)).tolist() == [10, 11, 12, 13, 14]
    others = edgewise_test(np.delete(X, range(10, 15), axis=1), y, sites, covariates)
    assert found.q[~np.isnan(found.q)] == pytest.approx(others.q)


def test_pairs_of_networks_are_tested_on_each_subjects_mean_edge():
    X, y, sites, covariates = rows()
    X[:20, 5] = np.nan
    networks = np.array(list("aabbbaccd"))
    found = edgewise_test(X, y, sites, covariates, atlas=Atlas(np.eye(9, 3), networks=tuple(networks)))
    ends = np.sort(networks[np.array(np.tril_indices(9, -1))], axis=0)
    means = [np.nanmean(X[:, (sorted(pair) == ends.T).all(axis=1)], axis=1) for pair in found.network_pairs]
    assert len(means) == 9  # since d has no edge within itself
    assert_matches(found.networks, np.transpose(means), y, sites, covariates)


@pytest.mark.parametrize("masked", [False, True])
def test_the_meta_analysis_matches_that_of_the_sites_own_fits(masked):
    X, y, sites, covariates = rows(sizes=(30, 45, 60, 25, 20, 7), columns=600)
    y[sites == 4], X[sites == 0, 2] = 0, np.nan  # which leaves these without an estimate, as 7 subjects do
    found = edgewise_test(X, y, sites, covariates, masked=masked)
    spread = found.heterogeneity
    for j in {*range(6), *found.plotted, *np.argsort(-spread.Q)[:3]}:
        own = {k: sites == k for k in range(int(j == 2), 4)}
        fits = [fit(X[at, j], y[at], sites[at], covariates[at].reset_index(drop=True)) for at in own.values()]
        estimates, errors = np.transpose([(each.params[0], each.bse[0]) for each in fits])
        meta = combine_effects(estimates, errors**2, method_re="dl")
        random = (
            (meta.mean_effect_re, meta.sd_eff_w_re)
            if meta.tau2 > 0
            else (meta.mean_effect_fe, meta.sd_eff_w_fe)
        )
        assert (spread.sites[j], spread.Q[j]) == (len(fits), pytest.approx(meta.q))
        assert (spread.tau2[j], spread.I2[j]) == pytest.approx((max(meta.tau2, 0), max(meta.i2, 0)))
        assert (spread.estimate[j], spread.standard_error[j]) == pytest.approx(random, abs=1e-7)
        assert spread.p[j] == pytest.approx(meta.test_homogeneity().pvalue)
        for place in np.flatnonzero(found.plotted == j):
            assert [found.site_estimates[str(k)].estimate[place] for k in own] == pytest.approx(estimates)
    assert spread.tau2.max() > 0


def test_groups_give_the_cluster_robust_variance():
    X, y, sites, covariates = rows()
    groups = 1000 * sites + np.random.default_rng(0).integers(25, size=len(y))
    X[:10, 1] = np.nan
    found = edgewise_test(X, y, sites, covariates, groups, masked=True)
    for j in range(3):
        own = groups[~np.isnan(X[:, j])]
        robust = fit(
            X[:, j],
            y,
            sites,
            covariates,
            cov_type="cluster",
            cov_kwds={"groups": own, "use_correction": False},
        )
        count, parameters = len(set(own)), len(robust.params)
        assert found.standard_error[j] == pytest.approx(robust.bse[0] * np.sqrt(count / (count - parameters)))
        assert 10 < found.df[j] < count - parameters


@pytest.mark.parametrize("at_other_sites", [False, True])
def test_a_second_scan_of_everybody_adds_no_evidence(at_other_sites):
    X, y, sites, _ = rows(columns=300)
    once, again = edgewise_test(X, y, sites), X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    found = edgewise_test(np.vstack([X, again]), np.tile(y, 2), np.append(sites, sites + 4 * at_other_sites))
    assert found.counts.groups == len(y) and found.counts.repeated == len(y) * at_other_sites
    assert np.median(found.t / once.t) == pytest.approx(1, abs=0.02)


def test_a_table_may_hold_its_sites():
    X, y, sites, _ = rows(columns=10)
    found = edgewise_test(pd.DataFrame(X).add_prefix("volume").assign(site=sites), y, permutations=9)
    assert found.t == pytest.approx(edgewise_test(X, y, sites).t) and found.components is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, s: {"y": np.array(list("abc"))[s % 3]}, "3 groups"),
        (lambda X, y, s: {"y": np.where(s == 0, np.nan, y)}, "missing value"),
        (lambda X, y, s: {"y": s > 1}, "varies within no site"),
        (lambda X, y, s: {"covariates": {"label": 1 - y}}, "give the outcome exactly"),
        (lambda X, y, s: {"covariates": {"iq": np.full(len(y), np.nan)}}, "160 more lack a covariate"),
        (lambda X, y, s: {"groups": s}, "not a scanner or a site"),
        (lambda X, y, s: {"groups": np.arange(len(y)) % 80}, "more than one site"),
        (lambda X, y, s: {"case": "autism"}, "y has 0, 1"),
        (lambda X, y, s: {"permutations": -1}, "permutations"),
        (lambda X, y, s: {"threshold": 0}, "threshold"),
        (lambda X, y, s: {"atlas": np.random.default_rng(0).normal(size=(5, 3))}, "have 10 edges"),
        (lambda X, y, s: {"X": np.where(X > 9, np.inf, X)}, "not finite"),
    ],
)
def test_what_cannot_be_tested_is_refused_with_its_cause(change, message):
    X, y, sites, _ = rows()
    with pytest.raises(InputError, match=message):
        edgewise_test(**{"X": X, "y": y, "sites": sites} | change(X, y, sites))


def test_abide_matches_the_pooled_fit(shared, tmp_path):
    text = (ROOT / "sites/abide.toml").read_text().replace("../../shared/data", shared.as_posix())
    (path := tmp_path / "abide.toml").write_text(text)
    study = load_study(path)
    X = np.where(study.features == 0, np.nan, study.features)
    found = edgewise_test(study.features, study.outcome, study.sites, study.covariates, masked=True)
    columns = np.append(np.arange(0, X.shape[1], 2_000), [found.subjects.argmin(), found.p.argmin()])
    assert_matches(found, X, study.outcome, study.sites, study.covariates, columns)
    assert found.subjects.min() < found.subjects.max() == 857
