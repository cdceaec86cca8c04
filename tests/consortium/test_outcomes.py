"""Real sites that predict a number, or several classes."""

import csv

import numpy as np

from federated import run_study
from tests.consortium.deployment import APPROVE, HUB, edit
from tests.outcomes.studies import add_columns

DIAGNOSIS = 'label = "diagnosis"\ncase = ["case"]\ncontrol = ["control"]'


def test_a_number_is_approved_as_such_and_gives_the_simulations_model(enrolled, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    study, rng = enrolled / HUB / "study.toml", np.random.default_rng(0)
    for offset, name in enumerate(enrolled.names):
        with (table := enrolled / name / "subjects.csv").open() as file:
            is_case = np.array([row["diagnosis"] == "case" for row in csv.DictReader(file)])
        add_columns(table, score=40 * offset + 9 * is_case + rng.normal(size=len(is_case)))
        edit(enrolled / name / "site.toml", DIAGNOSIS, 'target = "score"')
    assert "[data] gives a number" in enrolled.run("north", APPROVE, 2)
    edit(study, '"squared_hinge"', '"huber"')
    edit(study, 'class_weight = "balanced"', "")
    assert "It predicts a number." in enrolled.approve()[0]
    with enrolled.agents():
        run_study(study, enrolled / HUB / "out")
    data = enrolled.all_simulated_data().replace(
        'label = "diagnosis"\ncase = "case"\ncontrol = "control"', 'target = "score"'
    )
    (found, weights), (expected, same) = enrolled.model("out"), enrolled.model_in_process(data)
    assert weights[:, :-1].any() and (np.diff(weights[:, -1]) > 20).all()
    np.testing.assert_allclose(weights, same, atol=0.05 * np.abs(same[:, :-1]).max())
    r2 = [each["estimate"]["within_site_r2"]["value"] for each in (found, expected)]
    assert abs(r2[0] - r2[1]) < 0.01 and r2[0] > 0.1


def test_several_classes_are_approved_by_name_whatever_each_site_calls_them(enrolled, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    study = enrolled / HUB / "study.toml"
    for first, name in enumerate(enrolled.names):
        with (table := enrolled / name / "subjects.csv").open() as file:
            is_case = np.array([row["diagnosis"] == "case" for row in csv.DictReader(file)])
        add_columns(table, dx=first + is_case * (1 + (np.arange(len(is_case)) % 2) * (name != "west")))
        classes = f"classes = {{ well = {first}, mild = {first + 1}, severe = {first + 2} }}"
        edit(enrolled / name / "site.toml", DIAGNOSIS, f'label = "dx"\n{classes}')
    assert "classes = ['mild', 'severe', 'well']" in enrolled.run("north", APPROVE, 2)
    edit(study, "[model]", '[model]\nclasses = ["well", "mild", "severe"]')
    assert "It predicts the classes 'mild', 'severe', 'well'." in enrolled.approve()[0]
    with enrolled.agents():
        results = run_study(study, enrolled / HUB / "out")
    scores = results["cross_validation"]
    assert scores["class_auc"][2] > 0.7 and not np.any(np.array(scores["confusion"]) % 10)
