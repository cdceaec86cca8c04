"""Whether the sites' features and covariates can be combined, found out before a study runs.

A site that has approved a study leaves its schema at the desk, where the study's other sites can fetch it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from federated.consortium.authority import Authority
from federated.consortium.offers import Offers
from federated.coordinator.cohorts import differences
from federated.engines.grpc.frames import one_line
from federated.errors import InputError
from federated.protocol.cohort_pb2 import Schema
from federated.protocol.desk_pb2 import Schemas, SchemasQuestion
from federated.storage.files import make_folder, write_file

MAX_BYTES = 1 << 16
_COMPARED = ("n_features", "names_digest", "n_covariates", "covariates", "outcome", "classes", "measure")


def compared_part(schema: Schema) -> Schema:
    """Without what the subjects' values could change."""
    return Schema(**{name: getattr(schema, name) for name in _COMPARED})


def exchange_schemas(authority: Authority, site: str, question: SchemasQuestion) -> Schemas:
    """The desk's half."""
    roster = authority.roster()
    offers = (offer for offer in Offers(authority) if site in offer.sites)
    offer = next((each for each in offers if question.study and each.hash(roster) == question.study), None)
    if offer is None:
        return Schemas()
    if question.HasField("own"):
        if question.own.ByteSize() > MAX_BYTES:
            raise InputError(
                f"The names of the site's covariates and classes take over {MAX_BYTES >> 10} KB."
            )
        make_folder(folder := _folder(authority, question.study))
        write_file(folder / f"{site}.schema", question.own.SerializeToString())
    return Schemas(sites=schemas_left(authority, question.study, offer.sites))


def schemas_left(authority: Authority, study: bytes, sites: Iterable[str]) -> dict[str, Schema]:
    found = {}
    for name in sites:
        with suppress(FileNotFoundError, DecodeError):
            found[name] = Schema.FromString((_folder(authority, study) / f"{name}.schema").read_bytes())
    return found


def _folder(authority: Authority, study: bytes) -> Path:
    return authority.folder / "studies" / study.hex()


def disagreements(schemas: Mapping[str, Schema]) -> list[str]:
    return [one_line(each) for each in differences(dict(sorted(schemas.items())))]
