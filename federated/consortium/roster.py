"""Who is in a consortium. Masks are agreed only between the keys of a roster that each site has accepted."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from federated.consortium.certificates import is_issued_by, name_of, public_key, validity
from federated.consortium.digests import digest, key_digest, spoken
from federated.errors import InputError
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.limits import MAX_SITES
from federated.storage.formats import Damaged, parse_record
from federated.storage.kept import read_small


class JsonFile(BaseModel):
    """A record, such as a roster or an approval, as it is stored."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    what: ClassVar[str]  # for errors
    remedy: ClassVar[str]
    max_bytes: ClassVar[int] = 1 << 20

    format: int = Field(default=1, ge=1, strict=True)  # the default is the newest

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_small(path, cls.max_bytes, cls.remedy), path)

    @classmethod
    def parse(cls, content: bytes, source: object) -> Self:
        if len(content) > cls.max_bytes:
            raise InputError(f"{source} is over {cls.max_bytes >> 20} MB, too large to be {cls.what}.")
        with parse_record(
            content, source, cls.model_fields["format"].default, cls.what, cls.remedy
        ) as values:
            try:
                return cls.model_validate(values)
            except ValidationError as error:
                stated = error.errors()[0].get("ctx", {}).get("error", "")  # by a validator of ours
                raise Damaged(stated) from None

    def content(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()


class Roster(JsonFile):
    what = "a roster"
    remedy = "Use a roster file just as the coordinator's `federated consortium` wrote it."

    version: Annotated[int, Field(ge=1, le=1_000_000)]
    authority: bytes
    sites: Annotated[dict[str, bytes], Field(max_length=MAX_SITES)]  # each one's certificate

    @model_validator(mode="after")
    def _sound(self) -> Self:
        public_key(self.authority)
        for name, certificate in self.sites.items():
            if not is_issued_by(certificate, self.authority) or name_of(certificate) != name:
                raise ValueError(f"The certificate of {name[:70]!r} was not issued to it by the authority.")
        # TLS would trust every certificate in the text, but the fingerprint covers only the first.
        if any(pem.count(b"-----BEGIN") != 1 for pem in (self.authority, *self.sites.values())):
            raise ValueError("An entry holds more than one certificate.")
        names, keys = {name.lower() for name in self.sites}, set(self.keys().values())
        if min(len(names), len(keys)) < len(self.sites):
            raise ValueError("Two sites have the same name or the same key.")
        return self

    def keys(self) -> dict[str, bytes]:
        return {name: public_key(self.sites[name]) for name in sorted(self.sites)}

    def only(self, names: Collection[str]) -> Self:
        """It has the digest that a whole roster of these sites would have."""
        return self.model_copy(
            update={"sites": {name: pem for name, pem in self.sites.items() if name in names}}
        )

    def digest(self) -> bytes:
        """Of names and keys only, so that renewing a certificate voids no approval."""
        keys = {name: key.decode() for name, key in self.keys().items()}
        return digest("roster", [public_key(self.authority).decode(), keys])

    def check_size(self) -> None:
        if len(self.sites) < FEWEST_SITES:
            raise InputError(
                f"A study needs at least {FEWEST_SITES} sites, since either of two could subtract its own "
                f"numbers from a sum, and there are {len(self.sites)}. The coordinator adds sites with "
                "`federated consortium invite`."
            )

    def describe(self) -> Iterator[str]:
        yield f"Roster {self.version} has these sites and keys:" if self.sites else "There are no sites yet."
        width = max(map(len, self.sites), default=0)
        for name, certificate in sorted(self.sites.items()):
            until = validity(certificate)[1]
            yield f"  {name:<{width}}  {spoken(key_digest(certificate))}  until {until:%Y-%m-%d}"
        yield f"Roster fingerprint: {spoken(self.digest())}"


def changes(before: dict[str, bytes], after: dict[str, bytes]) -> str:
    """Between two rosters' keys, in words. Empty if there are none."""
    found = {
        "added": after.keys() - before.keys(),
        "removed": before.keys() - after.keys(),
        "with a new key": {name for name in after if before.get(name, after[name]) != after[name]},
    }
    return "; ".join(f"{', '.join(sorted(names))} {kind}" for kind, names in found.items() if names)
