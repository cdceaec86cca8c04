"""Many problems at once, through the solver's own interface."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from federated.analyses.linear.coordinator import schedule
from federated.analyses.linear.coordinator.solver import solve
from federated.analyses.linear.objective.model import Model, Problem
from federated.analyses.linear.site.solver import SiteSolver
from federated.errors import InputError
from federated.protocol.arrays import pack
from tests.analyses.linear.studies import assert_certified, changed, study
from tests.reference import COUPLINGS, PENALTIES

GRID = list(itertools.product(2.0 ** np.array([-13, -11, -7, -3]), repeat=2))


class Sites:
    """Split s holds out every third subject of a site, from the s-th on."""

    def __init__(self, data, threads=1):
        names = np.unique(data.sites)
        self.n_sites, self.solutions = len(names), [{} for _ in names]
        self.position = np.array([(data.sites[:i] == site).sum() for i, site in enumerate(data.sites)])
        self._solvers = [
            SiteSolver(
                data.X[rows],
                training_labels=lambda split, rows=rows: (
                    (2 * data.y - 1)[rows] * (self.position[rows] % 3 != split)
                ),
                deliver=kept.__setitem__,
                threads=threads,
            )
            for rows, kept in zip(data.sites == names[:, None], self.solutions, strict=True)
        ]

    def total(self, request):
        return [sum(terms) for terms in zip(*(s.handle(request.solver) for s in self._solvers), strict=True)]

    def weights(self, key):
        return np.array([kept[key].weights for kept in self.solutions])


def search(data, penalty, coupling, cells=GRID, splits=(0, 1), threads=1, **settings):
    """A shared model's μ is 16 times its γ."""
    sites = Sites(data, threads)
    model = Model(data.X.shape[1], penalty, coupling, centres=data.centres, **settings)
    tasks, pull = itertools.product(splits, cells), 16 * (coupling == "shared")
    problems = [
        Problem(key, lam, gamma, split, pull * gamma) for key, (split, (lam, gamma)) in enumerate(tasks)
    ]
    return sites, sorted(solve(sites, model, problems, tol=1e-2), key=lambda fit: fit.problem.key)


@pytest.mark.parametrize(
    ("penalty", "coupling", "loss", "class_weight"),
    [
        *itertools.product(PENALTIES, [*COUPLINGS, "shared"], ["hinge"], [None]),
        ("elastic_net", "shared", "hinge", "balanced"),
        ("elastic_net", "multitask", "squared_hinge", None),
        ("graphnet", "shared", "huberized_hinge", "balanced"),
        ("elastic_net", "pooled", "logistic", "balanced"),
    ],
)
def test_every_fit_of_a_grid_is_certified_also_those_that_were_reused(penalty, coupling, loss, class_weight):
    data = study(subjects=36)
    sites, fits = search(data, penalty, coupling, loss=loss, class_weight=class_weight)
    assert [fit.problem.key for fit in fits] == list(range(2 * len(GRID)))
    assert all(fit.converged for fit in fits)
    assert any(fit.rounds == 0 for fit in fits) or loss != "hinge"
    trains = sites.position % 3 != 1
    training = changed(data, X=data.X[trains], y=data.y[trains], sites=data.sites[trains])
    for fit in fits[len(GRID) :]:
        key, weights = fit.problem.key, sites.weights(fit.problem.key)
        intercepts = np.array([kept[key].intercept for kept in sites.solutions])
        settings = {"penalty": penalty, "coupling": coupling, "fit_intercept": True, **vars(fit.problem)}
        settings |= {"loss": loss, "class_weight": class_weight}
        results = {"coef_": weights, "intercept_": intercepts, "objective_": fit.objective, "gap_": fit.gap}
        assert_certified(training, SimpleNamespace(**settings, **results), tol=1e-2, rounded_up=5e-7)
        np.testing.assert_array_equal(fit.support, weights.any(axis=0))
        expected = data.X[data.sites == "site1"] @ weights[0] + intercepts[0]
        np.testing.assert_allclose(sites.solutions[0][key].decision, expected, atol=1e-9)


@pytest.mark.parametrize("coupling", [*COUPLINGS, "shared"])
def test_a_fold_s_test_labels_have_no_influence_on_its_fits(coupling):
    data = study()
    before, _ = search(data, "fused_lasso", coupling)
    tested = before.position % 3 == 0
    others = changed(data, y=np.where(tested, 1 - data.y, data.y))
    after, _ = search(others, "fused_lasso", coupling)
    for key in range(len(GRID)):
        np.testing.assert_array_equal(after.weights(key), before.weights(key))
    assert not np.allclose(after.weights(len(GRID)), before.weights(len(GRID)))


def test_the_memory_there_is_does_not_change_the_answers(monkeypatch):
    data = study()
    roomy, _ = search(data, "graphnet", "multitask")
    monkeypatch.setattr(schedule, "_MEMORY", 1)
    cramped, fits = search(data, "graphnet", "multitask")
    for fit in fits:
        np.testing.assert_allclose(
            cramped.weights(fit.problem.key), roomy.weights(fit.problem.key), atol=1e-3
        )


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_wide_problem_on_several_threads(penalty):
    """Wide enough for the Gram matrix to be sampled. Each run's bound must hold for the other's objective."""
    data = study(regions=100, sites=1, subjects=60)
    runs = [search(data, penalty, "multitask", GRID[5:8], splits=[0], threads=n)[1] for n in (1, 3)]
    for single, threaded in zip(*runs, strict=True):
        assert single.converged and threaded.converged
        assert max(single.bound, threaded.bound) <= min(single.objective, threaded.objective)


def test_problems_with_a_pull_follow_one_another_only_along_a_ray():
    cells = [(0.3, 0.9, 3.0), (0.1, 0.3, 1.0), (0.1, 0.3, 2.0), (0, 2.0, 8.0), (0, 1.0, 4.0), (0, 1.0, 8.0)]
    problems = [Problem(key, lam, gamma, 0, mu) for key, (lam, gamma, mu) in enumerate(cells)]
    chains = [[problem.key for problem in chain] for chain in schedule.in_working_order(problems, "graphnet")]
    assert sorted(chains) == [[1, 0], [2], [4, 3], [5]]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda request: pack(np.zeros((5, 3)), request.setup.centres) if request.HasField("setup") else None,
        lambda request: [pack(np.ones(1), s.answer) for s in request.round.steps if s.HasField("answer")],
        lambda request: [pack(np.ones(1), s.start.mean) for s in request.round.steps if s.HasField("start")],
    ],
    ids=["atlas", "answer", "mean"],
)
def test_a_site_refuses_arrays_of_the_wrong_size(spoil, monkeypatch):
    total = Sites.total

    def spoilt(sites, request):
        spoil(request.solver)
        return total(sites, request)

    monkeypatch.setattr(Sites, "total", spoilt)
    with pytest.raises(InputError, match="wrong size"):
        search(study(), "graphnet", "pooled")
