"""What every engine must do."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.site.weights import SiteModel
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.engines import scheduling as cores
from federated.engines.ray.engine import ray_engine
from federated.errors import SiteError, SitesRestarted
from federated.protocol.arrays import pack
from federated.protocol.cohort_pb2 import OpenRequest
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.scoring_pb2 import SearchRequest
from federated.simulation import lattice
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.validation.plan import Plan
from tests.cohorts import FEATURES, cohort, setups
from tests.engines.engines import EVERY_ENGINE, process_of
from tests.engines.grpc.network import Members, connected

COHORTS = [cohort(0, 30, 20, held_out=12), cohort(1, 15, 25), cohort(2, 12, 0)]
MODEL = Model(FEATURES, "fused_lasso", "multitask", centres=lattice(6))
PLAN = Plan(lam=(0.1, 0.02), gamma=(0.01,), folds=3)


def with_folders(root):
    return [replace(setup, folder=root / setup.name) for setup in setups(COHORTS)]


@pytest.fixture(scope="module", params=EVERY_ENGINE)
def running(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    if request.param == "ray":
        request.getfixturevalue("running_ray")
    with EVERY_ENGINE[request.param](with_folders(root)) as engine:
        yield engine, root


@pytest.fixture(params=[False, True], ids=["plain", "masked"])
def federation(running, request):
    return Federation(running[0], masked=request.param)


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
    total, *_ = federation.total(request)
    assert (total.dtype, total[0], total[1]) == (np.int64, 90, 12)
    assert vars(federation.traffic) == {
        "rounds": 1,
        "bytes_down": 3 * request.ByteSize(),
        "bytes_up": sum(map(len, replies)),
    }


def test_one_sites_refusal_names_it(federation):
    with pytest.raises(SiteError, match="too few") as raised:
        federation.total(Request(search=SearchRequest(folds=13, points=1)))
    assert list(raised.value.causes) == ["site2"]


@pytest.mark.parametrize("message", [b"", b"\xff\xff\xff"])
def test_a_malformed_request_gets_a_failure(running, message):
    assert all(Reply.FromString(reply).HasField("failure") for reply in running[0].exchange(message))


def study(federation, root):
    results = train(federation, open_cohorts(federation), MODEL, PLAN)
    name = SiteModel.file_name(results["model"].pop("id"))
    return results, [SiteModel.load(root / site / name).weights for site in federation.names]


def test_every_engine_gives_the_same_study_and_each_site_saves_its_weights(running, federation, tmp_path):
    results, weights = study(federation, running[1])
    expected, expected_weights = study(Federation(Plain(with_folders(tmp_path)), federation.masked), tmp_path)
    assert np.count_nonzero(weights) > 0
    np.testing.assert_allclose(weights, expected_weights, atol=1e-6)
    assert results["model"]["objective"] == pytest.approx(expected["model"]["objective"], rel=1e-7)
    for part in ("cohort", "estimate", "cross_validation", "held_out", "sites"):
        assert results[part] == expected[part]


def test_an_agent_may_keep_its_site_in_an_actor_and_outlive_it(running_ray):
    (setup,), actors = setups(COHORTS[:1]), []

    @contextmanager
    def open_study(_):
        with ray_engine([setup]) as private:
            actors.append(process_of(private, 0))
            yield lambda request: private.exchange(request)[0]

    request = Request(open=OpenRequest()).SerializeToString()
    with connected(Members([setup.name]), {setup.name: open_study}) as engine:
        assert engine.exchange(request) == Plain([setup]).exchange(request)
        actors[0].kill()
        with pytest.raises(SitesRestarted):
            engine.exchange(request)
        assert engine.exchange(request) == Plain([setup]).exchange(request)


@pytest.mark.parametrize(("available", "sites", "threads"), [(2, 50, 1), (8, 3, 2), (8, 1, 8)])
def test_sites_share_the_cores(available, sites, threads, monkeypatch):
    monkeypatch.setattr(cores, "available_cores", lambda: available)
    assert cores.threads_per_site(sites) == threads
