"""Every engine behind one interface, and the process of a site under Ray."""

import os
from contextlib import contextmanager, nullcontext

import psutil

from federated.engines.simulated import ENGINES
from federated.site.site import Site
from federated.threads import blas
from tests.engines.grpc.network import Members, connected


@contextmanager
def over_grpc(sites):
    studies = {site.name: lambda _, site=site: nullcontext(Site(site).answer) for site in sites}
    # One BLAS thread, as under a real agent. More would change the last digits of a sum.
    with blas().limit(limits=1), connected(Members(studies), studies) as engine:
        yield engine


EVERY_ENGINE = ENGINES | {"grpc": over_grpc}


def process_of(engine, k):
    import ray

    return psutil.Process(ray.get(engine.proxies[k].actor.__ray_call__.remote(lambda _: os.getpid())))
