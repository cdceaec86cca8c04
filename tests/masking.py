"""Sites with identities, and an engine on which a test can listen or tamper."""

from dataclasses import replace
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from federated.coordinator.federation import Federation
from federated.engines.local import LocalEngine
from federated.protocol.envelope_pb2 import Reply, Request
from federated.protocol.thresholds import Threshold
from federated.site.privacy.agreement import Identity
from federated.site.setup import SiteSetup
from federated.site.site import Site
from tests.cohorts import cohort

STUDY = bytes(range(32))


@cache
def keys_of(name):
    """The private and the public key, as PEM."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    return (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo),
    )


def with_identities(sites):
    roster = {site.name: keys_of(site.name)[1] for site in sites}
    return [replace(site, identity=Identity(keys_of(site.name)[0], roster, STUDY)) for site in sites]


def ask(site, **fields):
    return Reply.FromString(site.answer(Request(**fields).SerializeToString()))


class Tapped(LocalEngine):
    """`traffic` holds each request with its replies. `tamper(request, replies)` may change the replies."""

    def __init__(self, sites):
        super().__init__(sites)
        self.traffic = []
        self.tamper = lambda request, replies: None

    def exchange(self, request):
        replies = super().exchange(request)
        self.tamper(Request.FromString(request), replies)
        self.traffic.append((request, replies))
        return replies


class Adder(Site):
    """Answers `search`, which here stands for any sum, with the arrays that it is given."""

    arrays = ()

    def _operation(self, kind):
        operation = super()._operation(kind)
        answer = self.arrays if isinstance(self.arrays, Threshold) else list(self.arrays)
        return replace(operation, answer=lambda *_: answer) if kind == "search" else operation


class Adders(Tapped):
    def __init__(self, n_sites=3, *, masked=True, identities=False, change=lambda sites: sites):
        sites = [SiteSetup(f"site{k}", cohort(0, 5, 5)) for k in range(n_sites)]
        sites = change(with_identities(sites) if identities else sites)
        super().__init__(sites)
        self.sites = [Adder(site) for site in sites]
        self.federation = Federation(self, masked)

    def total(self, arrays_by_site):
        for site, arrays in zip(self.sites, arrays_by_site, strict=True):
            site.arrays = arrays
        return self.federation.total(Request(**SUM))


SUM = {"search": {"folds": 2, "points": 1}}
