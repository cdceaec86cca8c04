"""A site serves all of the study that it approved, and nothing else."""

import re
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses.gp.analysis import GaussianProcess
from federated.analyses.gp.coordinator import gp_plan, train_gp
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.grids import plan_for
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.errors import InputError
from federated.features.preparation import Preparation
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.kinds import kind_of
from federated.site.privacy.policy import Policy
from federated.site.site import Site
from tests.cohorts import MODEL, cohort, run, setups
from tests.masking import ask, with_identities
from tests.site.requests import CENTRES, PLAN, ROSTER, SPATIAL, TASK, setup, start

SEARCH = {"folds": 3, "points": 2}
BASELINE = {"preparation": {"begin": {"sites": 4, "covariates_only": True}}}


def begin(**fields):
    return {"preparation": {"begin": {"sites": 4} | fields}}


def refusal(*requests, study=None, **changes):
    """What the last request differs in, if anything; those before it must pass."""
    approved = study or Linear(SPATIAL, replace(PLAN, **changes))
    site = Site(setups([cohort(0, 20, 20)], Policy(plain_sums=True, leave_out=True, approved=approved))[0])
    ask(site, open={})
    site.roster = ROSTER

    def admit(fields):
        site.left_out = (request := Request(**fields)).sits_out
        site._admit(approved.operation(kind_of(request)), request)

    for request in requests[:-1]:
        admit(request)
    try:
        admit(requests[-1])
    except InputError as error:
        return re.search(r"(?:approved: |to send )(.*?)[.,]", str(error))[1]
    return None


@pytest.mark.parametrize(
    ("request_", "what"),
    [
        (setup(), None),
        (start(), None),
        (start(key=0, split=0), None),
        (setup(penalty="fused_lasso"), "penalty"),
        (setup(coupling="pooled"), "coupling"),
        (setup(solver="paper"), "solver"),
        (setup(loss="logistic"), "loss"),
        (setup(fit_intercept=False), "fit_intercept"),
        (setup(tol=1e-9), "tol"),
        (setup(max_iter=101), "max_iter"),
        (setup(balanced=True), "class_weight"),
        (setup(centres=pack(CENTRES[::-1])), "atlas"),
        (setup(centres=None), "atlas"),
        (setup(n_sites=3), "number of sites"),
        (setup(splits=[4]), "folds"),
        (setup(alone=[TASK | {"gamma": 1}]), "hyperparameters"),
        (start(lam=0.1), "hyperparameters"),
        (start(mu=1), "hyperparameters"),
        (start(key=0, split=0, lam=0.5), "hyperparameters"),
        (start(key=0), "folds"),
        (start(split=1), "folds"),
        ({"search": SEARCH | {"folds": 40}}, "folds"),
        ({"search": SEARCH | {"points": 3}}, "grid"),
        ({"grid": {"resamples": 999}}, "resamples"),
        ({"grid": {"resamples": 1000, "outer_fold": 0}}, "resamples"),
        ({"resample": {"point_of_resample": [0]}}, "resamples"),
        (begin(sites=3), "number of sites"),
        (begin(split=4), "folds"),
    ],
)
def test_a_request_must_belong_to_the_approved_study(request_, what):
    assert refusal(request_) == what


@pytest.mark.parametrize(
    ("request_", "what", "approval"),
    [
        ({"search": SEARCH | {"nested": True}}, "nesting", {"nested": True}),
        ({"search": SEARCH | {"permutations": 9}}, "permutations", {"permutations": 9}),
        (start(key=8, split=4), "folds", {"permutations": 1}),
        (start(key=-2, split=-2), "folds", {"refits": 2}),
        ({"spread": {"split": 1}}, "grid", {"relative": ("lam",)}),
        (begin(tangent=True), "features", {"preparation": Preparation(tangent=True)}),
        (
            {"preparation": {"means": {}}},
            "sums for learnt features",
            {"preparation": Preparation(combat=True)},
        ),
        (
            {"preparation": {"learnt": {}}},
            "sums for learnt features",
            {"preparation": Preparation(combat=True)},
        ),
        (setup(n_sites=3) | {"sits_out": "site1"}, "sums over all sites but one", {"leave_site_out": True}),
    ],
)
def test_each_extra_needs_its_own_approval(request_, what, approval):
    assert (refusal(request_), refusal(request_, **approval)) == (what, None)


def test_a_step_or_a_new_site_needs_its_own_approval_where_its_sums_are_allowed():
    assert refusal({"preparation": {"matrices": {}}}, preparation=Preparation(combat=True)) == "features"
    for leaves_out, what in ((False, "leaving a site out"), (True, None)):
        study = Linear(replace(MODEL, coupling="shared"), replace(PLAN, leave_site_out=leaves_out))
        assert refusal({"as_new_site": {}}, study=study) == what


def test_the_shrinkage_is_the_approved_one():
    approved = {"preparation": Preparation(tangent=True, shrinkage=0.2)}
    assert refusal(begin(tangent=True, shrinkage=0.2), **approved) is None
    assert refusal(begin(tangent=True), **approved) == "shrinkage"


def test_a_default_grid_has_one_scale():
    relative = {"relative": ("lam", "gamma")}
    larger = start(lam=0.01 * 4, gamma=0.1 * 16)
    assert refusal(larger, larger, **relative) is None
    assert refusal(larger, start(), **relative) == "hyperparameters"
    assert refusal(start(lam=0.01 * 3, gamma=0.1 * 9), **relative) == "hyperparameters"


def test_the_baselines_model_is_fitted_only_to_the_covariates():
    simple = setup(penalty="elastic_net", loss="logistic")
    assert refusal(BASELINE, simple) is None
    assert refusal(simple) == refusal(BASELINE, begin(), simple) == refusal(BASELINE, setup()) == "penalty"
    combat = {"preparation": Preparation(combat=True)}
    assert refusal(BASELINE, {"preparation": {"means": {}}}, **combat) == "features"


@pytest.mark.parametrize(
    ("fields", "what"),
    [
        ({"inference": "laplace"}, "inference"),
        ({"modalities": [1, 14]}, "modalities"),
        ({"split": 4}, "folds"),
    ],
)
def test_a_gaussian_process_is_held_to_its_own_terms(fields, what):
    study = GaussianProcess(GpModel(), PLAN)
    assert refusal({"gp": {"begin": {"inference": "ep", "split": 3}}}, study=study) is None
    assert refusal({"gp": {"begin": {"inference": "ep"} | fields}}, study=study) == what


STUDIES = {
    "multitask": ({"lam": None, "gamma": [0.1]}, {"permutations": 2, "refits": 2}, Policy()),
    "separate": ({"lam": [0.1, 0.01], "gamma": [0.1]}, {"nested": True, "refits": 2}, Policy()),
    "shared": (
        {"lam": None, "gamma": [0.1], "mu": [1, 4]},
        {"leave_site_out": True, "preparation": Preparation(standardize=True, remove_covariates=True)},
        Policy(plain_sums=True, leave_out=True),
    ),
}


@pytest.mark.parametrize("coupling", STUDIES)
def test_an_approved_study_runs_whole_and_gives_the_simulated_results(coupling):
    strengths, extras, policy = STUDIES[coupling]
    model, rng = replace(MODEL, coupling=coupling), np.random.default_rng(0)
    plan = plan_for(model, strengths, folds=2, **extras)
    cohorts = [
        replace(
            cohort(k, 18, 18, held_out=8),
            covariates=rng.normal(size=(36, 2)),
            covariates_in_words=(False,) * 2,
        )
        for k in range(4)
    ]
    unsized = replace(model, n_features=0)  # as a study without an atlas is approved
    with LocalEngine(
        with_identities(setups(cohorts, replace(policy, approved=Linear(unsized, plan))))
    ) as engine:
        federation = Federation(engine, masked=True)
        results = train(federation, open_cohorts(federation), model, plan)
    simulated = run(setups(cohorts), plan, model)
    assert results["model"]["objective"] == pytest.approx(simulated["model"]["objective"], rel=1e-3)
    for figures in (lambda found: found["estimate"], lambda found: found["confounds"]["estimate"]):
        auc, expected = (figures(found)["within_site_auc"]["value"] for found in (results, simulated))
        assert auc == pytest.approx(expected, abs=0.01)


def test_an_approved_gaussian_process_runs_whole_with_its_baseline():
    model, plan, rng = GpModel(modalities=(5, 10)), gp_plan(2, Preparation()), np.random.default_rng(0)
    cohorts = [replace(cohort(k, 18, 18, held_out=8), covariates=rng.normal(size=(36, 2))) for k in range(3)]
    approved, found = Policy(approved=GaussianProcess(model, plan)), []
    for sites, masked in ((with_identities(setups(cohorts, approved)), True), (setups(cohorts), False)):
        with LocalEngine(sites) as engine:
            federation = Federation(engine, masked)
            results = train_gp(federation, open_cohorts(federation), model, plan)
        baseline = results["confounds"]["estimate"]["within_site_auc"]["value"]
        found.append([results["model"]["log_marginal_likelihood"], baseline])
    np.testing.assert_allclose(*found, rtol=1e-3)
