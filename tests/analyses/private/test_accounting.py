"""The accounting against dp-accounting, and the sampler against the distribution that it claims."""

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, get_epsilon_gaussian
from dp_accounting.pld import PLDAccountant
from dp_accounting.pld.privacy_loss_distribution import from_two_probability_mass_functions
from scipy.stats import chisquare

from federated import InputError
from federated.analyses.private import accounting
from federated.analyses.private.accounting import UNIT, WHOLE, Budget, epsilon_for, honest_sites
from federated.analyses.private.site import with_noise
from tests.analyses.private.sites import run, setups


@pytest.mark.parametrize("epsilon", [0.01, 0.5, 2, 8, 100])
@pytest.mark.parametrize("delta", [1e-12, 1e-5, 0.01])
def test_the_budget_is_tight_and_never_over(epsilon, delta):
    mu = Budget(epsilon, delta).mu
    assert epsilon * 0.999 < get_epsilon_gaussian(1 / mu, delta) < epsilon
    assert epsilon_for(mu, delta) == pytest.approx(get_epsilon_gaussian(1 / mu, delta), rel=1e-6)


@pytest.mark.parametrize("centres", [None, "atlas"])
def test_the_sums_that_a_study_asks_for_compose_to_its_epsilon(centres, seeded_noise):
    _, engine = run(setups(), **({} if centres else {"centres": None}))
    queries = [request.noisy_sum for request, _ in engine.exchanges if request.HasField("noisy_sum")]
    for held_out in (False, True):
        accountant = PLDAccountant(value_discretization_interval=1e-3)
        for query in queries:
            if query.held_out == held_out:
                of_three = np.sqrt(3) * Budget().site_deviation(query.share, 4)
                accountant.compose(GaussianDpEvent(of_three / UNIT))
        assert 1.99 < accountant.get_epsilon(1e-5) < 2.001


@pytest.mark.parametrize(("sites", "remaining"), [(4, 3), (8, 6), (8, 2)])
def test_a_sum_of_discrete_gaussians_keeps_the_guarantee(sites, remaining, monkeypatch):
    """At a unit so coarse that the exact distribution can be written out, and discreteness would show."""
    monkeypatch.setattr(accounting, "UNIT", unit := 8)
    budget, values = Budget(), np.arange(-150, 151)
    one = np.exp(-0.5 * (values / budget.site_deviation(WHOLE, sites)) ** 2)
    total = np.ones(1)
    for _ in range(remaining):
        total = np.convolve(total, one / one.sum())
    logs = {value: np.log(chance) for value, chance in enumerate(total) if chance > 1e-200}
    shifted = {value + unit: log for value, log in logs.items()}
    exact = from_two_probability_mass_functions(logs, shifted).get_epsilon_for_delta(1e-5)
    claimed = budget.epsilon_among(remaining, sites)
    assert 0.9 * claimed < exact < claimed
    assert (claimed <= 2) == (remaining >= honest_sites(sites))


def test_a_quarter_of_the_sites_may_collude_and_at_least_one():
    assert [honest_sites(sites) for sites in (1, 3, 4, 7, 8, 16, 250)] == [1, 2, 3, 6, 6, 12, 188]


def test_the_noise_is_a_discrete_gaussian_that_no_seed_repeats():
    np.random.seed(0)  # noqa: NPY002
    drawn, values = with_noise(np.full(5000, 7), 1.5) - 7, np.arange(-30, 31)
    chances = np.bincount(values.clip(-4, 4) + 4, np.exp(-(values**2) / 4.5))
    assert chisquare(np.bincount(drawn.clip(-4, 4) + 4), 5000 * chances / chances.sum()).pvalue > 1e-7
    np.random.seed(0)  # noqa: NPY002
    assert not np.array_equal(with_noise(np.full(50, 7), 1.5) - 7, drawn[:50])


@pytest.mark.parametrize(
    "given",
    [{"epsilon": 0}, {"epsilon": np.inf}, {"epsilon": np.nan}, {"epsilon": "2"}, {"delta": 0}, {"delta": 1}],
)
def test_a_budget_that_guarantees_nothing_is_refused(given):
    with pytest.raises(InputError, match=f"{next(iter(given))} must be a number from"):
        Budget(**given)
