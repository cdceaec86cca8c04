import csv
import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_ndtr
from sklearn.metrics import roc_auc_score

from federated import GPClassifier, InputError, SiteError, run_study
from federated.analyses.gp.analysis import GaussianProcess
from federated.analyses.gp.coordinator import gp_plan, train_gp
from federated.analyses.gp.inference import model as gp_model
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.gp.saved import SavedGp
from federated.cli import main
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.engines.local import LocalEngine
from federated.features.preparation import Preparation
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.gp_pb2 import GpRequest
from federated.site.privacy.policy import Policy
from federated.site.site import Site
from tests.cohorts import cohort, setups
from tests.coordinator.test_journal import Killed, Unreliable
from tests.engines.engines import EVERY_ENGINE
from tests.masking import with_identities

COHORTS = [cohort(0, 30, 24, held_out=14), cohort(1, 15, 25, held_out=3), cohort(2, 12, 0)]
MODEL, PLAN = GpModel(modalities=(3, 12)), gp_plan(3, Preparation())


def study(engine, model=MODEL, plan=PLAN, masked=False, folder=None):
    federation, journal = Federation(engine, masked), Journal(folder, "study")
    results = journal.persist(
        federation, lambda: train_gp(federation, open_cohorts(federation), model, plan, journal=journal)
    )
    del results["model"]["id"]
    return results


def alone(values, source, rows):
    """One site's own process, with nothing federated about it."""
    constant, linear, matern, *lengths = values
    gp = GPClassifier("ep", constant, linear, matern, lengths, False, modalities=[0] * 3 + [1] * 12)
    return gp.fit(source.features[rows], source.labels[rows])


@pytest.fixture(scope="module")
def expected():
    with LocalEngine(setups(COHORTS)) as engine:
        return study(engine)


def test_the_shared_hyperparameters_maximise_the_sum_over_sites():
    sites = COHORTS[:2]
    with LocalEngine(setups(sites)) as engine:
        model = study(engine, replace(MODEL, length_prior=3.0), gp_plan(0, Preparation()))["model"]
    best = np.array(list(model["hyperparameters"].values()))

    def likelihood(values):
        return sum(alone(values, site, ~site.held_out).log_marginal_likelihood_ for site in sites)

    def posterior(values):
        return likelihood(values) + (np.log(values[3:]) - 2.5 * np.log1p(values[3:] ** 2 / 36)).sum()

    assert model["log_marginal_likelihood"] == pytest.approx(likelihood(best), abs=1e-9)
    for name, step in zip(model["hyperparameters"], 0.2 * np.eye(5), strict=True):
        for sign in {"lower": [1], "upper": [-1]}.get(model["on_bounds"].get(name), [1, -1]):
            assert posterior(best * np.exp(sign * step)) < posterior(best) + 1e-4


def test_scores_are_those_of_each_sites_own_process_on_its_own_folds():
    sites = COHORTS[:2]
    with LocalEngine(setups(sites)) as engine:
        results = study(engine)
        evaluations = [site.evaluation for site in engine.sites]
    densities, aucs = [], []
    for split, values in enumerate(results["search"]["hyperparameters"], 1):
        for source, evaluation in zip(sites, evaluations, strict=True):
            rows = evaluation.training_rows(split)
            tested = ~rows & ~source.held_out
            z = alone(values.values(), source, rows).decision_function(source.features[tested])
            densities.extend(log_ndtr(source.labels[tested] * z))
            aucs.append(roc_auc_score(source.labels[tested], z))
    assert results["cross_validation"]["log_predictive_density"] == pytest.approx(np.mean(densities))
    auc = results["estimate"]["within_site_auc"]
    assert auc["value"] == pytest.approx(np.average(aucs, weights=[40, 37] * 3))
    assert 0.5 < auc["value"] < auc["high"]
    source, values = sites[0], results["model"]["hyperparameters"].values()  # the other has too few to score
    z = alone(values, source, ~source.held_out).decision_function(source.features[:14])
    assert results["held_out"]["log_predictive_density"] == pytest.approx(
        log_ndtr(source.labels[:14] * z).mean()
    )


def test_a_fold_learns_nothing_from_the_subjects_it_leaves_out(expected):
    with LocalEngine(setups(COHORTS)) as engine:
        study(engine, replace(MODEL, optimize=False))
        left_out = ~engine.sites[0].evaluation.training_rows(1)
    changed = replace(COHORTS[0], features=COHORTS[0].features * np.where(left_out, 3, 1)[:, None])
    with LocalEngine(setups([changed, *COHORTS[1:]])) as engine:
        found, before = (results["search"]["hyperparameters"] for results in (study(engine), expected))
    assert found[0] == before[0] and found[1] != before[1]


@pytest.mark.parametrize("name", EVERY_ENGINE)
def test_every_engine_gives_the_same_results_masked_or_not(name, expected):
    with EVERY_ENGINE[name](setups(COHORTS)) as engine:
        assert study(engine) == expected
        masked = study(engine, masked=True)
    assert masked["model"]["hyperparameters"] == pytest.approx(expected["model"]["hyperparameters"], rel=0.01)
    assert masked["estimate"] == expected["estimate"]
    assert expected["cohort"]["one_class_sites"] == 1 and expected["cross_validation"]["sites_scored"] == 3


def test_only_a_few_scalars_leave_a_site():
    shapes = Counter()

    class Watched(LocalEngine):
        def exchange(self, request):
            replies = super().exchange(request)
            if kind := Request.FromString(request).gp.WhichOneof("kind"):
                for reply in map(Reply.FromString, replies):
                    shapes[kind, *(unpack(array).shape for array in reply.summands.arrays)] += 1
            return replies

    with Watched(setups(COHORTS)) as engine:
        study(engine)
    assert set(shapes) == {("begin", (3,)), ("evaluate", (6,)), ("keep", (2,)), ("density", (3,)), ("save",)}


def test_an_approved_study_runs_and_no_other_does(expected):
    sites = with_identities(setups(COHORTS, Policy(approved=GaussianProcess(MODEL, PLAN))))
    with LocalEngine(sites) as engine:
        assert study(engine, masked=True)["estimate"] == expected["estimate"]
        for what, model, plan in (
            ("modalities", replace(MODEL, modalities=(1, 14)), PLAN),
            ("inference", replace(MODEL, inference="laplace"), PLAN),
            ("folds", MODEL, replace(PLAN, folds=4)),
        ):
            with pytest.raises(SiteError, match=f"approved: {what}"):
                study(engine, model, plan, masked=True)


def test_an_interrupted_study_ends_the_same_and_skips_finished_folds(tmp_path):
    model, plan = GpModel("laplace"), gp_plan(2, Preparation(standardize=True))
    whole = Unreliable(tmp_path / "whole")
    uninterrupted = study(whole, model, plan, folder=tmp_path / "whole")
    assert uninterrupted["confounds"]["estimate"]["within_site_auc"]["low"] < 0.5
    for seed, share in enumerate((0.2, 0.5, 0.7, 0.9)):
        folder = tmp_path / str(seed)
        engine = Unreliable(folder, [int(share * whole.exchanges)], seed)
        try:
            found = study(engine, model, plan, folder=folder)
        except Killed:
            found = study(engine, model, plan, folder=folder)
        assert found == uninterrupted
    assert engine.exchanges < 1.7 * whole.exchanges


def test_checkpoints_of_other_data_are_not_used(tmp_path, expected):
    with LocalEngine(setups([cohort(7, 20, 20), *COHORTS[1:]])) as engine:
        study(engine, folder=tmp_path)
    with LocalEngine(setups(COHORTS)) as engine:
        found = study(engine, folder=tmp_path)["model"]["hyperparameters"]
    assert found == pytest.approx(expected["model"]["hyperparameters"], rel=0.01)


def test_a_site_with_too_many_subjects_refuses_with_the_reason(monkeypatch):
    monkeypatch.setitem(gp_model.MAX_SUBJECTS, "ep", 39)
    with (
        LocalEngine(setups(COHORTS)) as engine,
        pytest.raises(SiteError, match=r"more than 39.*cube") as raised,
    ):
        study(engine)
    assert list(raised.value.causes) == ["site0"]


@pytest.mark.parametrize(
    "requests",
    [
        [{"evaluate": {"values": [1, 1, 1, 1]}}],
        [{"begin": {"inference": "mcmc"}}],
        [{"begin": {"inference": "ep", "split": 1}}],
        [{"begin": {"inference": "ep", "modalities": [2**60, 1]}}],
        [{"begin": {"inference": "ep"}}, {"evaluate": {"values": [1, 1, 1]}}],
        [{"begin": {"inference": "ep"}}, {"keep": {"values": [1, -1, 1, 1]}}],
        [{"begin": {"inference": "ep"}}, {"keep": {"values": [1, 1, 1, 0]}}],
        [{"begin": {"inference": "ep"}}, {"save": {"model_id": "unfitted"}}],
        [{"begin": {"inference": "ep"}}, {"keep": {"values": [1, 1, 1, 1]}}, {"save": {"model_id": "../up"}}],
    ],
)
def test_a_senseless_request_is_refused(requests):
    site = Site(setups(COHORTS)[0])
    *served, last = (
        Reply.FromString(site.answer(Request(gp=GpRequest(**r)).SerializeToString())) for r in requests
    )
    assert all(reply.HasField("summands") for reply in served) and last.failure.is_input_error


@pytest.fixture
def study_file(tmp_path, capsys):
    assert (
        main(["simulate", str(tmp_path / "data"), "--regions", "12", "--sites", "3", "--subjects", "150"])
        == 0
    )
    path = tmp_path / "data" / "study.toml"
    path.write_text(re.sub(r"(?s)\[model\].*", '[model]\nclassifier = "gp"\n', path.read_text()))
    return path


def test_connectomes_from_the_study_file_to_predictions(study_file, tmp_path, capsys):
    out, table = tmp_path / "out", tmp_path / "predictions.csv"
    study_file.write_text(study_file.read_text() + '[gp]\ninference = "laplace"\n[features]\ncombat = true\n')
    assert main(["fit", str(study_file), "--out", str(out), "--engine", "local"]) == 0
    assert re.search(r"(?s)Laplace.*length_scale = .*Log predictive density -0\.\d", capsys.readouterr().out)
    assert json.loads((out / "results.json").read_text())["model"]["features"] == ["combat"]
    assert main(["predict", str(out), str(study_file), "--out", str(table)]) == 0
    rows = list(csv.DictReader(table.read_text().splitlines()))
    files = list(out.glob("sites/*/gp-*.npz"))
    assert len(files) == 3
    for saved in map(SavedGp.load, files):
        own = saved.posterior.decisions(saved.posterior.geometry.rows)
        found = np.array(
            [[row["decision"], row["probability"]] for row in rows if row["site"] == saved.site], float
        )
        found[:, 0] += saved.settings["threshold"]
        assert np.abs(own[:, None] - found[:, 0]).min(axis=1).max() < 1e-5
        np.testing.assert_allclose(np.log(found[:, 1]), log_ndtr(found[:, 0]))
    assert main(["predict", str(files[0]), str(study_file), "--out", str(table), "--overwrite"]) == 2
    assert "only at the site that trained it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('classifier = "gp"\nlam = 0.1', r"remove lam from \[model\]"),
        ('classifier = "gp"\n[validation]\npermutations = 9', "remove permutations"),
        ('classifier = "gp"\n[gp]\ninference = "mcmc"', "'ep' or 'laplace'"),
        ('classifier = "gp"\n[gp]\nlength_scale = [1, 2]', "one for each modality"),
        ('classifier = "gp"\n[gp]\nmodalities = [60, 5]', "there are 66 features"),
        ("[gp]\nlinear = 0.1", "has no effect"),
    ],
)
def test_settings_that_cannot_apply_are_refused(study_file, tmp_path, text, complaint):
    study_file.write_text(study_file.read_text().replace('classifier = "gp"', text))
    with pytest.raises(InputError, match=complaint):
        run_study(study_file, tmp_path / "out", engine="local")
