"""What every engine must do."""

from dataclasses import replace

import numpy as np
import pytest

from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.plan import Plan
from federated.coordinator.training import train
from federated.engines import cores
from federated.engines.simulated import ENGINES
from federated.errors import SiteError
from federated.maths.model import Model
from federated.protocol.arrays import pack
from federated.protocol.cohort_pb2 import OpenRequest
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.scoring_pb2 import SearchRequest
from federated.simulation import lattice
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.site.weights import SiteModel
from tests.cohorts import FEATURES, cohort, setups

COHORTS = [cohort(0, 30, 20, held_out=12), cohort(1, 15, 25), cohort(2, 12, 0)]
MODEL = Model(FEATURES, "fused_lasso", "multitask", centres=lattice(6))
PLAN = Plan(lam=(0.1, 0.02), gamma=(0.01,), folds=3)


def with_folders(root):
    return [replace(setup, folder=root / setup.name) for setup in setups(COHORTS)]


@pytest.fixture(scope="module", params=ENGINES)
def running(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    with ENGINES[request.param](with_folders(root)) as engine:
        yield engine, root


class Plain:
    """The least that an engine can be."""

    def __init__(self, sites: list[SiteSetup]):
        self.names, self.sites = [site.name for site in sites], [Site(site) for site in sites]

    def exchange(self, request):
        return [site.answer(request) for site in self.sites]


@pytest.mark.parametrize("size", [0, 1_000_000])
def test_replies_come_in_the_order_of_the_names_and_are_counted(running, size):
    engine, _ = running
    request = Request(open=OpenRequest(screening=pack(np.zeros(size))))
    replies = engine.exchange(request.SerializeToString())
    assert list(engine.names) == ["site0", "site1", "site2"]
    assert replies == Plain(setups(COHORTS)).exchange(request.SerializeToString())
    federation = Federation(engine)
    (total,) = federation.total(request)
    assert (total.dtype, total[0], total[2]) == (np.int64, 90, 12)
    assert vars(federation.traffic) == {
        "rounds": 1,
        "bytes_down": 3 * request.ByteSize(),
        "bytes_up": sum(map(len, replies)),
    }


def test_one_sites_refusal_names_it(running):
    with pytest.raises(SiteError, match="too few") as raised:
        Federation(running[0]).total(Request(search=SearchRequest(folds=13, cells=1)))
    assert list(raised.value.causes) == ["site2"]


@pytest.mark.parametrize("message", [b"", b"\xff\xff\xff"])
def test_a_malformed_request_gets_a_failure(running, message):
    assert all(Reply.FromString(reply).HasField("failure") for reply in running[0].exchange(message))


def test_every_engine_gives_the_same_study_and_each_site_saves_its_weights(running, tmp_path):
    studies = []
    for engine, root in (running, (Plain(with_folders(tmp_path)), tmp_path)):
        federation = Federation(engine)
        results = train(federation, open_cohorts(federation), MODEL, PLAN)
        name = SiteModel.file_name(results["model"].pop("id"))
        studies.append((results, [SiteModel.load(root / site / name).weights for site in engine.names]))
    (results, weights), (expected, expected_weights) = studies
    assert np.count_nonzero(weights) > 0
    np.testing.assert_allclose(weights, expected_weights, atol=1e-6)
    assert results["model"]["objective"] == pytest.approx(expected["model"]["objective"], rel=1e-7)
    for part in ("cohort", "estimate", "cross_validation", "held_out", "sites"):
        assert results[part] == expected[part]


@pytest.mark.parametrize(("available", "sites", "threads"), [(2, 50, 1), (8, 3, 2), (8, 1, 8)])
def test_sites_share_the_cores(available, sites, threads, monkeypatch):
    monkeypatch.setattr(cores, "available_cores", lambda: available)
    assert cores.threads_per_site(sites) == threads
    assert available / 2 < cores.sites_at_once(sites) * threads <= available
