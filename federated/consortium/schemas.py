"""Whether the sites' features and covariates can be combined, found out before a study runs.

A site that has approved a study leaves its schema at the desk, where the study's other sites can fetch it.
"""

from collections.abc import Mapping
from contextlib import suppress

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
    roster, answer = authority.roster(), Schemas()
    offers = (offer for offer in Offers(authority) if site in offer.sites)
    offer = next((each for each in offers if question.study and each.hash(roster) == question.study), None)
    if offer is None:
        return answer
    folder = authority.folder / "studies" / question.study.hex()
    if question.HasField("own"):
        if question.own.ByteSize() > MAX_BYTES:
            raise InputError(
                f"The names of the site's covariates and classes take over {MAX_BYTES >> 10} KB."
            )
        make_folder(folder)
        write_file(folder / f"{site}.schema", question.own.SerializeToString())
    for name in set(offer.sites) - {site}:
        with suppress(FileNotFoundError, DecodeError):
            schema = Schema.FromString((folder / f"{name}.schema").read_bytes())
            answer.sites[name].CopyFrom(schema)
    return answer


def disagreements(site: str, own: Schema, others: Mapping[str, Schema]) -> list[str]:
    return [one_line(each) for each in differences({**others, site: own})]
