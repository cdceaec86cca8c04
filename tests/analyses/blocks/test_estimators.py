from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score

from federated import InputError, MultisiteRegressorCV, MultisiteSVCCV, matrix_logarithm
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.penalties import PENALTIES
from tests.analyses.blocks.studies import COLUMNS, EDGES, NOISE, QUICK, VOLUMES, subjects
from tests.outcomes.studies import about_site_means

DATA = subjects(count=900)
TRAIN = np.arange(900) % 3 == 0
X, Y, SITES = DATA.X[TRAIN], DATA.y[TRAIN], DATA.sites[TRAIN]
NEW, NEW_SITES = DATA.X[~TRAIN], DATA.sites[~TRAIN]


def fit(features=X, y=Y, kind=MultisiteSVCCV, **changes):
    return kind(**{"coupling": "shared", "blocks": COLUMNS} | QUICK | changes).fit(features, y, sites=SITES)


@cache
def usual():
    return fit()


def new_auc(decisions):
    return np.mean(
        [roc_auc_score(DATA.y[~TRAIN][s == NEW_SITES], decisions[s == NEW_SITES]) for s in set(SITES)]
    )


def test_together_they_beat_each_block_and_the_estimate_is_that_of_new_subjects():
    model = usual()
    alone = {name: fit(X[:, span], blocks=None) for name, span in COLUMNS.items()}
    aucs = {name: new_auc(alone[name].decision_function(NEW[:, COLUMNS[name]], NEW_SITES)) for name in alone}
    together = new_auc(model.decision_function(NEW, NEW_SITES))
    assert together > max(aucs.values()) + 0.02 and model.auc_ == pytest.approx(together, abs=0.05)
    assert model.block_weights_["noise"] < 0.15 and sum(model.block_weights_.values()) == pytest.approx(
        1, 0.01
    )
    for block in model.results_["blocks"]:
        own, span = alone[block["name"]], COLUMNS[block["name"]]
        assert block["search"]["cells"] == own.results_["search"]["cells"]
        assert model.lam_[block["name"]] == own.lam_ and block["model"]["gap"] == own.gap_ <= 1e-3
        slope = np.vdot(model.coef_[:, span], own.coef_) / np.vdot(own.coef_, own.coef_)
        np.testing.assert_allclose(model.coef_[:, span], slope * own.coef_, rtol=1e-5, atol=1e-12)
        assert (block["adds"]["low"] > 0) == (block["name"] != "noise")


def test_one_block_is_the_plain_model():
    one, plain = (fit(X[:, EDGES], loss="logistic", blocks=blocks) for blocks in ({"all": EDGES}, None))
    np.testing.assert_allclose(
        *(each.predict_proba(NEW[:, EDGES], NEW_SITES) for each in (one, plain)), atol=0.03
    )
    np.testing.assert_allclose(one.coef_, plain.coef_, rtol=1e-6)


def test_neither_units_nor_width_decide_a_blocks_weight():
    default = {"lam": 0.0, "gamma": None, "mu": None, "loss": "squared_hinge", "class_weight": "balanced"}
    wide = np.hstack([np.tile(X[:, EDGES], 16) / 1024, X[:, VOLUMES] * 1024, X[:, NOISE]])
    spans = {"edges": slice(0, 720), "volumes": slice(720, 728), "noise": slice(728, None)}
    assert fit(wide, blocks=spans, **default).block_weights_ == pytest.approx(
        fit(**default).block_weights_, abs=0.03
    )


@pytest.mark.parametrize(("coupling", "penalty"), list(zip(COUPLINGS, PENALTIES, strict=True)))
def test_each_block_has_its_own_atlas_and_every_coupling_serves(coupling, penalty, own_weights):
    blocks = COLUMNS | {"edges": {"columns": EDGES, "atlas": DATA.simulated.centres, "gamma": 0.003}}
    model = fit(coupling=coupling, penalty=penalty, blocks=blocks, masked=True)
    assert [block["model"]["penalty"] for block in model.results_["blocks"]] == [
        penalty,
        *["elastic_net"] * 2,
    ]
    assert model.gap_ <= 1e-3 and new_auc(model.decision_function(NEW, NEW_SITES)) > 0.75
    assert (np.ptp(model.intercept_) < 1e-6) == (coupling == "pooled")
    assert model.score(NEW, DATA.y[~TRAIN], sites=NEW_SITES) > 0.68


@pytest.mark.parametrize("changes", [{"criterion": "accuracy"}, {"nested": True}])
def test_other_ways_of_choosing_predict_as_they_estimate(changes):
    model = fit(**changes)
    estimate = model.results_["estimate"]["accuracy"]["value"]
    assert 0.7 < model.score(NEW, DATA.y[~TRAIN], sites=NEW_SITES) == pytest.approx(estimate, abs=0.07)


def test_without_an_intercept_there_is_none():
    assert not fit(fit_intercept=False).intercept_.any()


@pytest.mark.parametrize("coupling", ["shared", "pooled"])
def test_a_number_is_predicted_in_its_own_unit(coupling):
    model, truth = fit(y=DATA.score[TRAIN], kind=MultisiteRegressorCV, coupling=coupling), DATA.score[~TRAIN]
    errors = model.predict(NEW, NEW_SITES) - truth
    r2 = 1 - np.mean(errors**2) / about_site_means(truth, NEW_SITES).var()
    assert model.results_["estimate"]["within_site_r2"]["value"] == pytest.approx(r2, abs=0.12)
    assert abs(errors.mean()) < 2 and r2_score(truth, truth + errors) > 0.35


def test_several_classes_share_one_weighting():
    classes = np.where(DATA.y, "case", np.where(DATA.X[:, 60] > 0, "other", "control"))
    model = fit(y=classes[TRAIN], loss="logistic", permutations=2, leave_site_out=True)
    assert model.coef_.shape == (3, 3, 83) and min(model.block_weights_.values()) > 0.05
    assert model.p_value_ == 1 / 3 and model.results_["leave_site_out"]["within_site_auc"] > 0.8
    accuracy = model.score(NEW, classes[~TRAIN], sites=NEW_SITES)
    assert 0.65 < accuracy == pytest.approx(model.results_["estimate"]["accuracy"]["value"], abs=0.07)
    assert model.adapt(NEW[:40], classes[~TRAIN][:40], "new").coef_.shape == (4, 3, 83)


def test_steps_and_the_logarithm_are_each_blocks_own_and_columns_may_be_named():
    table, new = (pd.DataFrame(rows).add_prefix("c") for rows in (X, NEW))
    volumes = {"columns": list(table.columns[VOLUMES]), "standardize": True}
    model = fit(
        table.assign(site=SITES),
        blocks=COLUMNS | {"edges": {"columns": EDGES, "logarithm": True}, "volumes": volumes},
    )
    mean, deviation = X[:, VOLUMES].mean(axis=0), X[:, VOLUMES].std(axis=0)
    made = [
        np.hstack([matrix_logarithm(r[:, EDGES]), (r[:, VOLUMES] - mean) / deviation, r[:, NOISE]])
        for r in (X, NEW)
    ]
    rows = np.searchsorted(model.sites_, NEW_SITES)
    expected = (made[1] * model.coef_[rows]).sum(axis=1) + model.intercept_[rows]
    np.testing.assert_allclose(
        model.decision_function(new.assign(site=NEW_SITES).iloc[:, ::-1]), expected, atol=1e-3
    )
    assert clone(model).blocks == model.blocks


def test_adapting_does_not_depend_on_a_blocks_unit():
    decisions = []
    for unit in (1, 64):
        gain = np.where(np.arange(83) < 45, unit, 1)
        blocks = COLUMNS | {
            "edges": {"columns": EDGES, "lam": 0.003 * unit, "gamma": 0.1 * unit**2, "mu": 4.0 * unit**2}
        }
        model = fit(X * gain, blocks=blocks)
        adapted = model.adapt(NEW[:60:2] * gain, DATA.y[~TRAIN][:60:2], "new", pull=0.3)
        decisions += [each.decision_function(NEW * gain, ["new"] * 600) for each in (model, adapted)]
    assert np.abs(decisions[1] - decisions[0]).max() > 0.2
    np.testing.assert_allclose(decisions[1], decisions[3], atol=0.03)


def test_permutations_refits_and_left_out_sites():
    model = fit(permutations=9, refits=2, leave_site_out=True)
    null = model.results_["permutation_test"]["null"]
    assert model.p_value_ == 0.1 and 0.47 < np.mean(null) < 0.6 and len(set(null)) > 5
    assert model.results_["leave_site_out"]["within_site_auc"] > 0.75
    assert model.selection_frequency_["volumes"].shape == (8,)
    np.testing.assert_allclose(model.coef_, usual().coef_)


def test_choosing_among_blocks_of_noise_does_not_flatter_the_estimate():
    rng, blocks = np.random.default_rng(0), {f"b{i}": slice(10 * i, 10 * i + 10) for i in range(8)}
    aucs = []
    for _ in range(25):
        model = MultisiteSVCCV(blocks=blocks, loss="squared_hinge", lam=0.0, gamma=1.0, cv=3, tol=0.01)
        aucs.append(model.fit(rng.normal(size=(90, 80)), np.arange(90) % 2).auc_)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.03)  # plain stacking gives 0.58


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"blocks": [EDGES]}, "blocks is a dict"),
        ({"blocks": {"edges": EDGES}}, "exactly one block"),
        ({"blocks": COLUMNS | {"again": EDGES}}, "exactly one block"),
        ({"blocks": COLUMNS | {"edges": [0, 2, 1]}}, "In block edges: Its columns must"),
        ({"blocks": COLUMNS | {"edges": {"columns": EDGES, "loss": "logistic"}}}, "'loss' is not a block's"),
        ({"blocks": {"../all": slice(None)}}, "letters, digits"),
        ({"logarithm": True}, "each has its own logarithm"),
        ({"penalty": "graphnet"}, "In block edges: The graphnet penalty needs"),
        ({"cv": 2}, "at least 3 folds"),
        (
            {"features": np.where((np.arange(300) < 4)[:, None] & (np.arange(83) > 52), np.nan, X)},
            "noise: 4 rows",
        ),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        fit(**changes)
