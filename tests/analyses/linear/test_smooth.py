"""The solver for smooth losses, against CVXPY, scikit-learn and SciPy's L-BFGS."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from federated import MultisiteSVC, MultisiteSVCCV, recommended
from federated.analyses import title_of
from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.grids import plan_for
from federated.analyses.linear.site.rounds import Rounds
from federated.analyses.linear.smooth import coordinator
from federated.analyses.linear.smooth.site import Gradients
from federated.simulation import simulate
from federated.site.privacy.audit import summarise
from federated.site.privacy.policy import Policy
from federated.site.site import Site
from federated.validation.plan import Plan
from tests.analyses.linear.studies import assert_certified, changed, fit, objective, study
from tests.cohorts import MODEL, cohort, run, setups
from tests.masking import ask

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)

TIED = 1e5
DENSE = {"coupling": "pooled", "loss": "logistic", "lam": 0, "gamma": 2**-5}


@pytest.fixture
def no_admm(monkeypatch):
    monkeypatch.delattr(Rounds, "run")


@pytest.mark.parametrize("seed", range(16))
def test_it_reaches_the_optimum_and_its_gap_is_true(seed, no_admm):
    rng = np.random.default_rng(seed)
    # With 6 regions the sites have more subjects than edges.
    data = study(seed=seed % 3, regions=(12, 6)[seed // 4 % 2], sites=(3, 4, 1)[seed % 3], subjects=90)
    coupling, lam, mu = [("pooled", 0, 0), ("shared", 0, 0.1), ("shared", 0, TIED), ("shared", 0.02, TIED)][
        seed % 4
    ]
    model = fit(
        data,
        coupling=coupling,
        lam=lam,
        mu=mu,
        gamma=2 ** rng.uniform(-7, 0),
        loss=str(rng.choice(["squared_hinge", "huberized_hinge", "logistic"])),
        class_weight=[None, "balanced"][rng.integers(2)],
        fit_intercept=bool(rng.random() < 0.75),
        tol=float(rng.choice([1e-2, 1e-3, 1e-3 if mu == TIED else 1e-6])),
        masked=bool(seed % 3 < 2 and rng.integers(2)),
    )
    assert model.coef_.any()
    assert_certified(data, model)


def test_a_pooled_logistic_fit_is_scikit_learns(no_admm, own_weights):
    data = study()
    ours = fit(data, tol=1e-10, **DENSE)
    theirs = LogisticRegression(C=2**5 / len(data.y), tol=1e-10).fit(data.X.astype(float), data.y)
    np.testing.assert_allclose(ours.mean_coef_, theirs.coef_[0], atol=1e-4)
    assert not np.ptp(ours.coef_, axis=0).any() and not np.ptp(ours.intercept_)
    assert ours.mean_intercept_ == pytest.approx(theirs.intercept_[0], abs=1e-4)


@pytest.mark.parametrize("gamma", [2**-7, 2**-5, 2**-2])
def test_it_certifies_in_fewer_rounds_than_plain_l_bfgs_needs_to_get_there(gamma, no_admm):
    data = simulate(regions=40, sites=4, subjects=200, seed=3)
    X, y, values = data.features.astype(float), 2 * data.labels - 1, []

    def evaluate(point):
        margins = y * (X @ point[:-1] + point[-1])
        values.append(np.logaddexp(0, -margins).mean() + gamma * point[:-1] @ point[:-1] / 2)
        slopes = -y * expit(-margins) / len(y)
        return values[-1], np.append(slopes @ X + gamma * point[:-1], slopes.sum())

    optimum = minimize(evaluate, np.zeros(X.shape[1] + 1), jac=True, method="L-BFGS-B", tol=1e-10).fun
    model = MultisiteSVC(**DENSE | {"gamma": gamma}).fit(X, y, sites=data.sites)
    assert model.objective_ <= optimum * 1.001
    assert model.n_iter_ <= 1 + np.argmax(np.array(values) <= optimum * 1.001)


@pytest.mark.parametrize("coupling", ["pooled", "shared"])
def test_a_global_signal_costs_few_rounds_and_every_message_is_short(coupling, no_admm, monkeypatch):
    rng = np.random.default_rng(0)
    y, sites = rng.integers(2, size=120), np.arange(120) % 3
    X = rng.normal(rng.normal(0.3, 0.2, (120, 1)), 0.2, (120, 3000))
    model = MultisiteSVC(**DENSE | {"coupling": coupling, "gamma": 0.25, "mu": TIED})
    traffic = model._train(X, y, sites, None, None, seed=0, folds=0)["traffic"]
    assert model.gap_ <= 1e-3 and model.coef_.all()
    weights = 8 * (coupling == "shared")  # the mean model, which is sent to be saved
    assert traffic["bytes_down"] < 3 * 3000 * (2 * (rounds := model.n_iter_) + weights)
    monkeypatch.setattr(coordinator, "_STEEP", np.inf)
    assert model.fit(X, y, sites).n_iter_ >= rounds + 2


@pytest.mark.parametrize("lam", [0.02, 0.05])
def test_a_sparse_model_has_the_optimums_edges_although_it_barely_beats_zeros(lam, no_admm, monkeypatch):
    monkeypatch.setattr(coordinator, "_FEWEST_EDGES", 1)
    monkeypatch.setattr(coordinator, "_NEAR", 1.0)  # so that edges have to join the working set later
    data = study(regions=20)
    model = fit(data, coupling="shared", loss="logistic", lam=lam, gamma=2**-4, mu=TIED, tol=0.3)
    best = objective(data, model).best_weights().mean(axis=0)
    assert np.ptp(model.coef_, axis=0).max() == 0 and 0 < np.count_nonzero(model.coef_[0]) < 60
    assert np.linalg.norm(model.coef_[0] - best) < 0.25 * np.linalg.norm(best)
    assert_certified(data, model)


@pytest.mark.parametrize("mu", [0.1, TIED])
def test_a_site_with_one_class_adds_nothing_and_gets_the_common_weights(mu, no_admm):
    data = changed(study(), y=np.where(study().sites == "site2", 0, study().y))
    model = fit(data, coupling="shared", loss="logistic", lam=0, gamma=2**-5, mu=mu)
    assert_certified(data, model)
    assert model.coef_[1].any() and not model.predict(data.X, sites=data.sites)[data.sites == "site2"].any()


@pytest.mark.parametrize("max_iter", [1, 2, 3])
@pytest.mark.parametrize(
    "settings", [{}, {"coupling": "shared", "lam": 0.01, "mu": TIED}, {"coupling": "shared"}]
)
def test_a_fit_that_is_cut_short_says_so_and_its_gap_is_true(max_iter, settings, no_admm):
    with pytest.warns(ConvergenceWarning):
        model = fit(
            study(), max_iter=max_iter, **DENSE | {"loss": "squared_hinge", "gamma": 2**-7} | settings
        )
    assert model.n_iter_ == max_iter and model.objective_ <= 1
    assert_certified(study(), model, tol=np.inf)


def test_admm_takes_over_what_is_slow_to_finish(monkeypatch):
    monkeypatch.setattr(coordinator, "_PATIENCE", 2)
    model = fit(study(), tol=1e-6, **DENSE)
    assert model.n_iter_ > 2
    assert_certified(study(), model)


def test_the_drafted_search_is_certified_sparse_and_light(no_admm):
    data = simulate(regions=72, sites=4, subjects=160, effect=0.05, seed=2)
    results = MultisiteSVCCV(**recommended.MODEL).fit(data.features, data.labels, sites=data.sites).results_
    edges = data.features.shape[1]
    selected = sorted(point["sparsity"] * edges for point in results["search"]["cells"])
    assert results["search"]["unconverged"] == 0 and results["search"]["worst_gap"] <= 0.01
    assert selected[-1] == edges and any(3 < count < 50 for count in selected)
    vectors = (results["traffic"]["bytes_up"] + results["traffic"]["bytes_down"]) / (4 * 4 * edges)
    assert vectors < 400


@pytest.mark.parametrize("leave_site_out", [False, True])
def test_a_site_serves_the_ladder_that_it_approved(leave_site_out, no_admm):
    model = replace(MODEL, **recommended.MODEL)
    plan = plan_for(model, {}, folds=3, leave_site_out=leave_site_out)
    policy = Policy(plain_sums=True, leave_out=True, approved=Linear(model, plan))
    results = run(setups([cohort(seed, 20, 20) for seed in range(4)], policy), plan, model)
    assert len(results["search"]["cells"]) == 14 and results["model"]["converged"]


@pytest.mark.parametrize(
    ("coupling", "title"),
    [
        ("shared", "Sums for the mean model"),
        ("pooled", "Sums for the mean model"),
        ("multitask", "The solver's sums"),
    ],
)
def test_a_site_records_its_rounds_under_the_title_of_what_they_hold(coupling, title, tmp_path):
    model, log = replace(MODEL, **recommended.MODEL | {"coupling": coupling}), tmp_path / "audit.log"
    first, *others = setups([cohort(seed, 20, 20) for seed in range(3)], Policy(plain_sums=True))
    run([replace(first, audit=log), *others], plan_for(model, {"lam": [0.0], "gamma": [0.1]}, folds=2), model)
    rounds = [row for row in summarise(log).rows if "solver" in row.request]
    assert {title_of(row.request) for row in rounds} == {title}


@pytest.mark.parametrize("coupling", ["multitask", "separate"])
def test_no_gradient_leaves_a_site_whose_study_has_no_plain_sums(coupling):
    site = Site(setups([cohort(0, 20, 20)], Policy())[0])
    ask(site, open={})
    setup = {"penalty": "elastic_net", "solver": "auto", "loss": "logistic", "n_sites": 3, "batch_size": 1}
    setup |= {"tol": 1e-3, "max_iter": 9, "splits": [0]}
    assert not ask(site, solver={"setup": setup | {"coupling": coupling}}).HasField("failure")
    step = {"start": {"task": {"gamma": 0.1}, "subjects": 120}, "gradient": {"all_edges": True}}
    reply = ask(site, solver={"round": {"steps": [step], "by_gradients": True}})
    assert "refuses to send gradients" in reply.failure.cause


@pytest.mark.parametrize(("smallest", "unused"), [(7, Gradients), (8, Rounds)])
def test_real_sites_send_gradients_only_if_every_fold_hides_its_subjects(smallest, unused, monkeypatch):
    run_rounds = unused.run

    def only_the_final_fit(self, steps):
        assert not any(step.start.task.key for step in steps)
        return run_rounds(self, steps)

    monkeypatch.setattr(unused, "run", only_the_final_fit)
    model = replace(MODEL, coupling="pooled", loss="logistic")
    cohorts = [cohort(0, 20, 20), cohort(1, 20, 20), cohort(2, 7, smallest)]  # five folds of 3 need 15
    results = run(setups(cohorts, Policy(plain_sums=True)), Plan((0.0,), (0.1,)), model)
    assert results["model"]["converged"] and not results["search"]["unconverged"]
