"""The features and the model that `init` drafts, at real sites."""

import numpy as np

from federated import run_study
from tests.consortium.deployment import APPROVE, HUB, edit


def test_sites_take_the_logarithm_without_consenting_to_plain_sums(enrolled, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    study = enrolled / HUB / "study.toml"
    edit(study, "[model]", "[features]\nlogarithm = true\n\n[model]")
    edit(study, "0.0625, 0.03125, 0.015625", "0.03")
    assert "matrix logarithm" in enrolled.run("north", APPROVE)
    enrolled.approve()
    with enrolled.agents():
        run_study(study, enrolled / HUB / "out")
    results, weights = enrolled.model("out")
    assert results["cohort"]["measure"] == "logarithm" and weights[:, :-1].any()
    np.testing.assert_allclose(
        weights, enrolled.model_in_process(enrolled.all_simulated_data())[1], atol=1e-3
    )
