"""Features of any scale and offset take about as many rounds as well-scaled ones, and stay certified."""

import itertools
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from federated.analyses.linear import messages as solver_setup
from federated.analyses.linear.kernels.interior import exact_dual_step
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.objective.model import COUPLINGS
from federated.analyses.linear.reduced.site import Design
from federated.analyses.linear.site.solver import SiteSolver
from federated.protocol import fixed_point
from tests import reference
from tests.analyses.linear.studies import assert_certified, changed, fit, objective, study
from tests.analyses.linear.test_searches import search

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)

DATA = study(regions=10, subjects=72)
X, SITE = DATA.X.astype(np.float64), np.unique(DATA.sites, return_inverse=True)[1]
ROW, COLUMN = np.arange(len(X))[:, None], np.arange(X.shape[1])
BEST = np.abs((DATA.y - DATA.y.mean()) @ X).argmax()
NOISE = np.random.default_rng(0).normal(size=(3, X.shape[1]))
FEATURES = {
    "plain": X,
    "common offset": X + 1e4,
    "column offsets": X + 1e4 * NOISE[0],
    "one offset": X + 1e4 * (COLUMN == 3),
    "site offsets": X + 1e4 * SITE[:, None],
    "site and column offsets": X + 1e3 * NOISE[SITE],
    "wild cell": np.where((ROW == 5) & (COLUMN == BEST), 9999, X),
    "wild negative cell": np.where((ROW == 5) & (COLUMN == BEST), -9999, X),
    "wild row": np.where(ROW == 5, 9999, X),
    "one wide column": np.where(COLUMN == 3, 1e6 * (X + 1.5), X),
    "all scales": X * np.geomspace(1e-3, 1e3, X.shape[1]),
    "constant columns": np.where(COLUMN % 5 == 0, 1e4, X * (COLUMN % 5 != 1)),
}
AWKWARD = list(FEATURES)[1:]
STRENGTHS = {"lam": 2**-7, "gamma": 2**-10}


@cache
def usual_rounds(**settings):
    return fit(DATA, **STRENGTHS, **settings).n_iter_


def assert_quickly_certified(name, dtype=np.float64, masked=False, **settings):
    """Sites that share one model must also agree on the weights of wide columns, which takes longer."""
    data = changed(DATA, X=FEATURES[name].astype(dtype))
    times = 4 if settings["coupling"] != "pooled" else 40 if name == "all scales" else 12
    most = times * max(usual_rounds(**settings), 20)
    model = fit(data, max_iter=most, masked=masked, **STRENGTHS, **settings)
    assert model.coef_.any()
    assert_certified(data, model, whitened=True)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("coupling", ["multitask", "shared", "pooled"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_features_take_few_rounds(name, coupling, fit_intercept):
    assert_quickly_certified(name, coupling=coupling, fit_intercept=fit_intercept)


@pytest.mark.parametrize(
    ("case", "penalty", "loss"),
    [(i, *pair) for i, pair in enumerate(itertools.product(reference.PENALTIES, reference.LOSSES))],
)
def test_so_do_all_penalties_and_losses_in_float32_and_masked(case, penalty, loss, monkeypatch):
    monkeypatch.setattr(fixed_point, "SMALL", 40)  # so that the 45 edges are rounded to words
    settings = {"coupling": list(COUPLINGS)[(case + case // 4) % 4], "fit_intercept": case % 5 > 1}
    assert_quickly_certified(
        AWKWARD[(case + 3) % 11], np.float32, True, penalty=penalty, loss=loss, **settings
    )


@pytest.mark.parametrize("coupling", COUPLINGS)
def test_an_intercept_takes_up_a_common_offset(coupling):
    plain, moved = (
        fit(changed(DATA, X=FEATURES[name]), coupling=coupling, lam=2**-7, gamma=2**-4, tol=1e-6)
        for name in ("plain", "common offset")
    )
    assert np.abs(plain.coef_).max() > 0.1
    np.testing.assert_allclose(moved.coef_, plain.coef_, atol=5e-3)


@pytest.mark.parametrize("coupling", ["multitask", "shared", "pooled"])
def test_only_awkward_features_cost_a_further_sum_and_only_pooled_ones_a_linear_one(coupling, monkeypatch):
    sent, handle = [], SiteSolver.handle

    def listen(solver, request):
        arrays = handle(solver, request)
        if request.setup.uneven:
            sent.append(arrays)
        return arrays

    monkeypatch.setattr(SiteSolver, "handle", listen)
    fit(DATA, coupling=coupling)
    assert not sent
    for sign in (1, -1):
        fit(changed(DATA, X=sign * FEATURES["wild cell"]), coupling=coupling)
    assert all(map(np.array_equal, sent[0], sent[3])) == (coupling != "pooled")


@pytest.mark.parametrize(
    "column", [9999 * (ROW == 5), np.where(ROW == 5, 9999, X[:, :1])], ids=["rare", "wild"]
)
def test_the_sum_of_products_does_not_give_away_the_row_of_an_odd_value(column, monkeypatch):
    features = np.hstack([column, FEATURES["one wide column"][:, 1:]])
    sent, gram = [], Design.gram
    monkeypatch.setattr(Design, "gram", lambda design: sent.append(gram(design)) or sent[-1])
    fit(changed(DATA, X=features), coupling="pooled")
    scores = (features - features.mean(axis=0)) / features.std(axis=0)

    def likeness(products):
        return abs(np.corrcoef(products, scores[5, 1:])[0, 1])

    assert likeness(scores[:, 0] @ scores[:, 1:]) > 0.99
    assert likeness(sum(sent)[0, 1:-1] + 1e-9 * NOISE[0, 1:]) < 0.5


@pytest.mark.parametrize("coupling", COUPLINGS)
def test_a_search_on_awkward_features_is_certified_and_blind_to_test_labels(coupling):
    data = changed(DATA, X=FEATURES["one wide column"] + FEATURES["wild cell"])
    cells = [(2**-7, 2**-7), (2**-4, 2**-4)]
    sites, fits = search(data, "elastic_net", coupling, cells, loss="squared_hinge")
    assert all(fit.converged and fit.rounds < 300 for fit in fits)
    assert sites.weights(1).any()
    others = changed(data, y=np.where(sites.position % 3 == 0, 1 - data.y, data.y))
    after, _ = search(others, "elastic_net", coupling, cells, loss="squared_hinge")
    np.testing.assert_array_equal(after.weights(1), sites.weights(1))


@pytest.mark.parametrize(
    ("where", "coupling"),
    [*itertools.product(["cells", "rows"], ["multitask", "shared"]), ("cells", "pooled")],
)
def test_missing_value_codes_under_a_penalty_that_leaves_little_else(where, coupling):
    wild = ROW % 17 == 0 if where == "rows" else (ROW % 9 == 0) & (COLUMN == BEST)
    data = changed(DATA, X=np.where(wild, 9999, X))
    assert_certified(data, fit(data, coupling=coupling, lam=0.25, gamma=2**-7, max_iter=100), whitened=True)


@pytest.mark.parametrize(("coupling", "most"), [("multitask", 40), ("shared", 40), ("pooled", 800)])
def test_a_freesurfer_table_as_it_is_written(coupling, most, shared):
    table = pd.read_csv(shared / "abide/freesurfer/aseg_table.tsv", sep="\t", index_col=0)
    subjects = pd.read_csv(shared / "abide/phenotypes.csv").set_index("FILE_ID").loc[table.index]
    y, sites = (subjects.DX_GROUP == 1).to_numpy(int), np.array(list(subjects.SITE_ID))
    data = changed(DATA, X=table.to_numpy(float), y=y, sites=sites, centres=None)
    model = fit(data, coupling=coupling, max_iter=most, **STRENGTHS)
    assert objective(data, model).at(model.coef_, model.intercept_) == pytest.approx(
        model.objective_, rel=1e-8
    )
    if coupling == "pooled":  # CVXPY is slow on twenty sites' weights
        assert_certified(data, model, whitened=True)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("common offset", "elastic_net"),
        ("column offsets", "fused_lasso"),
        ("constant columns", "graphnet"),
        ("wild cell", "elastic_net"),
    ],
)
def test_a_pooled_model_with_too_many_features_for_their_products(name, penalty, fit_intercept, monkeypatch):
    monkeypatch.setattr(solver_setup, "_MOST_REDUCED", 44)
    monkeypatch.delattr(Design, "gram")
    assert_quickly_certified(name, coupling="pooled", penalty=penalty, fit_intercept=fit_intercept)


@pytest.mark.parametrize("max_iter", [1, 7])
@pytest.mark.parametrize("most", [44, 45], ids=["split", "reduced"])
@pytest.mark.parametrize("penalty", ["graphnet", "total_variation"])
def test_the_gap_of_a_pooled_fit_holds_at_an_early_stop(penalty, most, max_iter, monkeypatch):
    monkeypatch.setattr(solver_setup, "_MOST_REDUCED", most)
    data = changed(DATA, X=X + 10)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = fit(data, coupling="pooled", penalty=penalty, fit_intercept=False, max_iter=max_iter)
    assert_certified(data, model, tol=np.inf, whitened=True)


@pytest.mark.parametrize("loss", reference.LOSSES)
def test_the_exact_step_is_the_proximal_step_of_the_loss(loss):
    rng = np.random.default_rng(1)
    rows, start = rng.normal(size=(20, 30)) + 1e3, rng.normal(size=30)
    labels, shares = rng.choice([-1.0, 1.0], 20), np.append(0, rng.uniform(0.01, 0.1, 19))
    w = cp.Variable(30)
    cost = shares @ reference.LOSSES[loss](cp.multiply(labels, rows @ w)) + cp.sum_squares(w - start) / 2
    least = cp.Problem(cp.Minimize(cost)).solve(solver="CLARABEL")
    change = exact_dual_step(LOSSES[loss].form, rows @ rows.T, rows @ start, np.zeros(20), labels, shares)
    w.value = start + rows.T @ change
    assert cost.value == pytest.approx(least, rel=1e-5)
