"""A search holds no more fits at once than its smallest site has memory for."""

import itertools
from dataclasses import replace

import pytest

from federated.analyses.linear.coordinator.schedule import path_bytes
from federated.analyses.linear.site import solver
from federated.analyses.linear.site.rounds import Rounds
from federated.validation.plan import Plan
from tests.cohorts import FEATURES, MODEL, cohort, run, setups

PLAN = Plan(lam=(0.01, 0.03), gamma=(0.01, 0.05), folds=8)  # eight paths that could run together


@pytest.mark.parametrize(("coupling", "expected"), [("multitask", {3}), ("separate", {3, 8})])
def test_the_sites_own_memory_counts_and_changes_no_result(coupling, expected, monkeypatch):
    sites, model = setups([cohort(0, 20, 20), cohort(1, 20, 20)]), replace(MODEL, coupling=coupling)
    roomy, widths, original = run(sites, PLAN, model), {}, Rounds.run

    def counted(self, steps):
        widths[self] = max(widths.get(self, 0), len(steps))
        return original(self, steps)

    # Half of what is free may be used, and two sites share the machine.
    free = itertools.cycle([1 << 40, 3 * path_bytes(FEATURES, False) * 2 * 2])
    monkeypatch.setattr(solver, "available_memory", lambda: next(free))
    monkeypatch.setattr(Rounds, "run", counted)
    cramped = run(sites, PLAN, model)
    assert set(widths.values()) - {1} == expected
    assert cramped["cross_validation"] == roomy["cross_validation"]
    assert cramped["model"]["objective"] == pytest.approx(roomy["model"]["objective"], rel=1e-6)
