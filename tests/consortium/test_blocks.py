"""Real sites with several blocks of features."""

import csv

import numpy as np
import pytest

from federated import run_study
from federated.coordinator.cohorts import open_cohorts
from federated.errors import SiteError
from federated.protocol.envelope_pb2 import Request
from tests.analyses.blocks.studies import write_table
from tests.consortium.deployment import APPROVE, HUB, edit

FILES = 'files = "matrices/{id}.npy"\nkind = "correlation"'
VOLUMES = '\n[blocks.volumes]\nfiles = "../volumes.csv"\nkind = "features"\n'


@pytest.fixture
def sites(enrolled):
    rows = []
    for name in enrolled.names:
        with (enrolled / name / "subjects.csv").open() as file:
            rows += csv.DictReader(file)
        edit(site := enrolled / name / "site.toml", 'atlas = "nodes.csv"', "")
        edit(site, FILES, f'{VOLUMES}[blocks.edges]\natlas = "nodes.csv"\n{FILES}')
    values = np.random.default_rng(0).normal(size=(len(rows), 6)) + [
        [row["diagnosis"] == "case"] for row in rows
    ]
    write_table(enrolled / "volumes.csv", [row["id"] for row in rows], values)
    edit(
        enrolled / HUB / "study.toml",
        'atlas = "nodes.csv"',
        '[blocks.edges]\natlas = "nodes.csv"\n[blocks.volumes]',
    )
    return enrolled


def test_approved_blocks_give_the_simulations_model(sites, monkeypatch):
    monkeypatch.setattr("federated.study.running.draw_safely", lambda *_: None)
    shown = sites.approve()[0]
    assert "Block edges has the connections between 12 regions" in shown and "weighting the blocks" in shown
    with sites.agents():
        run_study(sites / HUB / "study.toml", sites / HUB / "out")
    model = next((sites / "north").glob("state/*/weights-*.npz"))
    assert "predicted to be cases" in sites.run("north", f"predict {model} site.toml")
    assert "Block volumes has 6 features" in sites.run("north", "check site.toml")
    edit(sites / HUB / "study.toml", "[blocks.volumes]", VOLUMES)
    files = 'files = "../simulated/matrices/{id}.npy"\nkind = "correlation"\n'
    edit(sites / HUB / "study.toml", "[blocks.edges]\n", f"[blocks.edges]\n{files}")
    (found, weights), (expected, same) = (
        sites.model("out"),
        sites.model_in_process(sites.all_simulated_data().replace(files, "")),
    )
    assert weights[:, 66:-1].any() and weights[:, :66].any()
    np.testing.assert_allclose(weights, same, atol=0.05 * np.abs(same).max())
    assert [b["weight"] for b in found["blocks"]] == pytest.approx(
        [b["weight"] for b in expected["blocks"]], abs=0.01
    )


def test_the_approval_covers_each_blocks_settings_consent_and_data(sites):
    study, first = sites / HUB / "study.toml", sites.study_hash()
    edit(study, "[blocks.volumes]", "[blocks.volumes]\nstandardize = true")
    assert sites.study_hash() != first and "plain_sums = true" in sites.run("north", APPROVE, 2)
    edit(study, "[blocks.volumes]\nstandardize = true", "[blocks.thickness]")
    assert "blocks are edges, thickness, and the site's are edges, volumes" in sites.run("north", APPROVE, 2)
    edit(study, "thickness", "volumes")
    sites.approve()
    edit(sites / "south" / "site.toml", 'kind = "features"', 'kind = "features"\ncolumns = "volumes_1"')
    with pytest.raises(SiteError, match=r"'south'.* have changed"), sites.serving() as federation:
        open_cohorts(federation)


def test_a_site_serves_a_block_only_as_approved(sites):
    sites.approve()
    setup = {"penalty": "elastic_net", "coupling": "multitask", "n_sites": 3, "batch_size": 1}
    with sites.serving() as federation:
        open_cohorts(federation)
        for block, request, refusal in (
            (1, {"solver": {"setup": setup}}, "approved: penalty"),
            (0, {"solver": {"setup": setup}}, "approved: blocks"),
            (0, {"blocks": {"centres": {}}}, "approved: coupling"),
            (1, {"tally": {}}, "this request for one block"),
            (3, {"grid": {}}, "this request for one block"),
        ):
            with pytest.raises(SiteError, match=refusal):
                federation.of_block(block).total(Request(**request))
