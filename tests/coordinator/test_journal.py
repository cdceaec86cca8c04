"""Studies that are interrupted at any message must end exactly as those that are not."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.site.fits import Fits
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.errors import SitesRestarted
from federated.features.preparation import Preparation
from federated.protocol.envelope_pb2 import Request
from federated.simulation import lattice
from federated.site.site import Site
from federated.validation.plan import Plan
from tests.cohorts import MODEL, cohort, setups

PLAN = Plan(lam=(0.01, 0.02, 0.04), gamma=(0.01, 0.02), folds=2)
EVERYTHING = Plan(
    lam=(0.01, 0.02),
    gamma=(0.1,),
    mu=(1.0,),
    folds=2,
    preparation=Preparation(standardize=True, remove_covariates=True),
    permutations=2,
    refits=2,
    leave_site_out=True,
)


class Killed(BaseException):
    pass


class Unreliable:
    """At the exchanges in `faults`, some sites get the request, and then one or the coordinator is lost."""

    def __init__(self, folder, faults=(), seed=0):
        rng = np.random.default_rng(5)
        cohorts = [replace(cohort(k, 14, 12), covariates=rng.normal(size=(26, 2))) for k in range(3)]
        self.setups = [replace(setup, folder=folder / setup.name) for setup in setups(cohorts)]
        self.names, self.sites = [setup.name for setup in self.setups], list(map(Site, self.setups))
        self.faults, self.rng, self.exchanges = set(faults), np.random.default_rng(seed), 0
        self.started = Counter()

    def exchange(self, message):
        self.exchanges += 1
        steps = Request.FromString(message).solver.round.steps
        self.started.update(step.start.task.key for step in steps if step.HasField("start"))
        if self.exchanges not in self.faults:
            return [site.answer(message) for site in self.sites]
        for site in self.sites[: self.rng.integers(4)]:
            site.answer(message)
        if (lost := self.rng.integers(4)) == 3:
            raise Killed
        self.sites[lost] = Site(self.setups[lost])
        raise SitesRestarted([self.names[lost]])


def attempt(engine, folder, model=MODEL, plan=PLAN, masked=False, progress=lambda *_: None):
    federation, journal = Federation(engine, masked), Journal(folder, "study")
    results = journal.persist(
        federation, lambda: train(federation, open_cohorts(federation), model, plan, progress, journal)
    )
    del results["model"]["id"]
    return results, journal


def to_the_end(engine, folder, *study):
    while True:
        try:
            return attempt(engine, folder, *study)
        except Killed:
            pass


def stop_after(fits):
    def progress(stage, done, total):
        if (stage, done) == ("Cross-validating", fits):
            raise Killed

    return progress


@pytest.mark.parametrize(
    ("coupling", "plan", "masked"),
    [
        ("multitask", PLAN, True),
        ("separate", PLAN, False),
        ("pooled", PLAN, False),
        ("shared", EVERYTHING, False),
    ],
)
def test_faults_at_random_messages_change_nothing(tmp_path, coupling, plan, masked):
    study, calm = (replace(MODEL, coupling=coupling), plan, masked), Unreliable(tmp_path / "calm")
    expected, _ = attempt(calm, tmp_path / "calm", *study)
    for seed in range(2):
        folder = tmp_path / str(seed)
        faults = np.random.default_rng(seed).choice(calm.exchanges, 8, replace=False) + 1
        engine = Unreliable(folder, faults, seed)
        results, journal = to_the_end(engine, folder, *study)
        assert journal.attempts == 9
        np.testing.assert_equal(results, expected)
        for site, undisturbed in zip(engine.sites, calm.sites, strict=True):
            assert site.part(Fits).final.weights.any()
            np.testing.assert_array_equal(site.part(Fits).final.weights, undisturbed.part(Fits).final.weights)


def test_finished_fits_are_not_redone_even_if_everything_is_lost(tmp_path):
    with pytest.raises(Killed):
        attempt(Unreliable(tmp_path), tmp_path, progress=stop_after(8))
    engine = Unreliable(tmp_path)
    _, journal = attempt(engine, tmp_path)
    assert journal.fits_reused >= 2 + 8  # with the baseline's two
    assert engine.started.total() <= PLAN.layout.n_fits - 8 + 1
    engine = Unreliable(tmp_path)
    _, journal = attempt(engine, tmp_path)
    assert journal.fits_reused == 2 + PLAN.layout.n_fits + 1 and not engine.started
    journal.discard(Federation(engine))
    assert not list(tmp_path.rglob("checkpoints"))


def test_fits_to_other_data_are_never_used(tmp_path):
    expected, _ = attempt(Unreliable(tmp_path), tmp_path)
    changed = Unreliable(tmp_path)
    source = changed.setups[1].source
    changed.sites[1] = Site(replace(changed.setups[1], source=replace(source, features=2 * source.features)))
    other, journal = attempt(changed, tmp_path)
    assert journal.fits_reused == 0 and other["model"]["objective"] != expected["model"]["objective"]
    # That site still has its first fits, but the others' have been replaced.
    again, journal = attempt(Unreliable(tmp_path), tmp_path)
    assert journal.fits_reused == 0
    np.testing.assert_equal(again, expected)


def test_what_one_site_has_lost_is_redone(tmp_path):
    expected, first = attempt(Unreliable(tmp_path), tmp_path)
    (lost,) = tmp_path.glob("site2/checkpoints/*/search_5")
    lost.write_bytes(lost.read_bytes()[:-1])
    engine = Unreliable(tmp_path)
    results, _ = attempt(engine, tmp_path)
    assert first.fits_reused == 0 and 5 in engine.started and set(engine.started) <= set(range(1, 7))
    np.testing.assert_equal(results, expected)


def test_paths_along_lam_resume_to_the_same_results(tmp_path):
    model = replace(MODEL, penalty="fused_lasso", centres=lattice(6))
    plan = Plan(lam=(0.002, 0.004, 0.03), gamma=(0.004, 0.008), folds=2)
    expected, _ = attempt(Unreliable(tmp_path / "calm"), tmp_path / "calm", model, plan)
    with pytest.raises(Killed):
        attempt(Unreliable(tmp_path), tmp_path, model, plan, progress=stop_after(5))
    results, journal = attempt(Unreliable(tmp_path), tmp_path, model, plan)
    assert 2 + 5 <= journal.fits_reused < 2 + plan.layout.n_fits
    np.testing.assert_equal(results, expected)
