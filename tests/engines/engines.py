"""Every engine behind one interface, and the process of a site under Ray."""

import os
from contextlib import contextmanager, nullcontext

import psutil

from federated.engines.simulated import ENGINES
from federated.site.site import Site
from tests.engines.grpc.network import Members, connected


@contextmanager
def over_grpc(sites):
    studies = {site.name: lambda _, site=site: nullcontext(Site(site).answer) for site in sites}
    with connected(Members(studies), studies) as engine:
        yield engine


EVERY_ENGINE = ENGINES | {"grpc": over_grpc}


def process_of(engine, k):
    import ray

    return psutil.Process(ray.get(engine.actors.links[k].actor.__ray_call__.remote(lambda _: os.getpid())))
