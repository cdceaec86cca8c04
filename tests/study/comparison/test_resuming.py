from collections import Counter
from functools import partial

import numpy as np
import pytest

from federated import compare_study
from federated.analyses.linear.site.fits import Fits
from federated.engines.local import LocalEngine
from federated.errors import SitesRestarted
from federated.protocol.envelope_pb2 import Request
from federated.report.comparison.table import rows
from federated.results.comparison import finished
from federated.site.site import Site
from tests.consortium.deployment import edit

MODELS = ["pooled-elastic_net", "multitask-graphnet", "gp"]
compare = partial(compare_study, models=MODELS)


def reused(comparison):
    return [entry["reused"] for entry in comparison["models"]]


def is_as_uninterrupted(comparison, whole):
    return rows(comparison) == [
        row for row in rows(whole.comparison) if row.name in MODELS or row.is_baseline
    ]


def before_each_request(monkeypatch, act):
    exchange = LocalEngine.exchange
    monkeypatch.setattr(
        LocalEngine, "exchange", lambda engine, message: act(engine, message) or exchange(engine, message)
    )


@pytest.mark.parametrize("seed", range(2))
def test_interruptions_at_random_requests_change_nothing(whole, study, tmp_path, monkeypatch, seed):
    rng, allowed, runs, comparison = np.random.default_rng(seed), [0], 0, None

    def interrupt(*_):
        allowed[0] -= 1
        if not allowed[0]:
            raise KeyboardInterrupt

    before_each_request(monkeypatch, interrupt)
    while comparison is None:
        allowed[0], runs = rng.integers(20, 80) + 10 * runs, runs + 1
        try:
            comparison = compare(study, tmp_path / "out")
        except KeyboardInterrupt:
            assert runs < 30
    assert runs > 2 and is_as_uninterrupted(comparison, whole)
    assert not list((tmp_path / "out").rglob("checkpoints"))


def test_neither_finished_models_nor_finished_fits_are_redone(whole, study, tmp_path, monkeypatch):
    out, fits, keep = tmp_path / "out", Counter(), Fits.keep
    monkeypatch.setattr(Fits, "keep", lambda self, key, fit: fits.update([key]) or keep(self, key, fit))

    def before_the_second_final_fit(_, message):
        if Request.FromString(message).recall.stage == "final" and fits[0] == 3 and not stops:
            stops.append(True)
            raise KeyboardInterrupt

    stops, steps = [], []
    before_each_request(monkeypatch, before_the_second_final_fit)
    with pytest.raises(KeyboardInterrupt):
        compare(study, out)
    comparison = compare(study, out, progress=lambda *step: steps.append(step))
    assert fits == dict.fromkeys(range(7), 2 * 3)  # each fit of two models, once at each of three sites
    assert reused(comparison) == [True, False, False] and is_as_uninterrupted(comparison, whole)
    assert finished(comparison)["multitask-graphnet"]["resumed"] == {"attempts": 2, "fits_reused": 6}
    assert steps[-1] == (
        "Fitting the final model, 2 of 2: gp",
        1,
        1,
    )  # what was reused is not counted as work


def test_a_site_that_restarts_loses_no_finished_model(whole, study, tmp_path, monkeypatch):
    begun = []

    def restart_after_the_first_model(engine, message):
        request = Request.FromString(message)
        begun.extend([request.comparison.begin] * bool(request.comparison.begin))
        if request.HasField("forget") and not restarts:
            restarts.append(True)
            engine.sites[0] = Site(engine.sites[0].setup)
            raise SitesRestarted(["site1"])

    restarts = []
    before_each_request(monkeypatch, restart_after_the_first_model)
    comparison = compare(study, tmp_path / "out")
    assert restarts and sorted(begun) == sorted(MODELS) and reused(comparison) == [False] * 3
    assert is_as_uninterrupted(comparison, whole)


def change_a_scan(study, _):
    matrix = np.load(path := min(study.with_name("matrices").iterdir()))
    matrix[0, 1] = matrix[1, 0] = matrix[0, 1] / 2
    np.save(path, matrix)


def swap_two_diagnoses(study, _):
    """The site's counts stay the same."""
    text = study.with_name("subjects.csv").read_text().replace("site1,case,train", "@", 1)
    text = text.replace("site1,control,train", "site1,case,train", 1).replace("@", "site1,control,train")
    study.with_name("subjects.csv").write_text(text)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (change_a_scan, [False, False]),
        (swap_two_diagnoses, [False, False]),
        (lambda study, _: edit(study, "format = 1", "seed = 1"), [False, False]),
        (lambda study, _: edit(study, "folds = 3", "folds = 2"), [False, False]),
        (lambda study, _: edit(study, "folds = 3", "folds = 3\n[privacy]\nmin_count = 6"), [False, False]),
        (lambda study, _: edit(study, "0.004", "0.005"), [False, True]),
        (lambda study, _: edit(study, "folds = 3", "folds = 3\n[compare]\n[gp]\nmatern = 0"), [True, False]),
        (lambda _, out: next(out.glob("sites/*/gp-*.npz")).unlink(), [True, False]),
        (lambda _, out: next(out.glob("sites/*/weights-*.npz")).write_bytes(b"PK"), [False, True]),
        (lambda _, out: (out / "gp.json").write_text("{"), [True, False]),
        (lambda _, out: edit(out / "restricted/gp.json", '"version": "', '"version": "0.'), [True, False]),
        (lambda study, _: edit(study, "[model]", '[model]\ncoupling = "pooled"'), [True, True]),
    ],
)
def test_a_model_is_reused_only_while_all_that_made_it_is_unchanged(study, tmp_path, change, kept):
    out, models = tmp_path / "out", ["multitask-elastic_net", "gp"]
    before = compare_study(study, out, models=models)
    change(study, out)
    after = compare_study(study, out, models=models)
    assert reused(after) == kept
    assert [finished(after)[name] == finished(before)[name] for name in models] == kept
    assert len(list(out.glob("results-*.json"))) == kept.count(False)  # what was replaced is still there
