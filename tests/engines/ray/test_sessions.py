"""No row is handed to a Ray session that the caller started."""

import pickle

import pytest

from federated import InputError, MultisiteSVC
from federated.engines.local import LocalEngine
from federated.engines.ray import remote
from federated.engines.ray.engine import ray_engine
from federated.engines.ray.session import quiet_ray
from federated.protocol.cohort_pb2 import OpenRequest
from federated.protocol.envelope_pb2 import Request
from tests.cohorts import cohort, setups


def test_ray_client_is_refused_before_any_call_to_it(monkeypatch):
    ray, rows = quiet_ray(), cohort(0, 10, 10)
    from ray._private.client_mode_hook import enable_client_mode

    for name in ("init", "is_initialized", "remote", "put", "get_runtime_context"):
        monkeypatch.setattr(ray, name, lambda *_, name=name, **__: pytest.fail(f"ray.{name} was called"))
    with enable_client_mode(), pytest.raises(InputError, match=r"Ray Client .* nothing was sent"):
        MultisiteSVC(engine="ray").fit(rows.features, rows.labels)


def test_rows_reach_their_actor_but_not_through_ray(running_ray, monkeypatch):
    from ray.actor import ActorMethod

    given, call = [], ActorMethod._remote

    def overhear(self, args=None, kwargs=None, **options):
        given.append(pickle.dumps((args, kwargs)))
        return call(self, args, kwargs, **options)

    monkeypatch.setattr(ActorMethod, "_remote", overhear)
    monkeypatch.setattr(remote, "_PART", 1000)
    sites, request = setups([cohort(0, 10, 12)]), Request(open=OpenRequest()).SerializeToString()
    with ray_engine(sites) as engine, LocalEngine(sites) as local:
        assert engine.exchange(request) == local.exchange(request)
    row = sites[0].source.features[0].tobytes()
    assert row in pickle.dumps(sites[0])
    assert given and not any(row in message or b"patient" in message for message in given)
