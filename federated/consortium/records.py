"""The consortium's stored JSON files."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from federated.storage.formats import Damaged, open_record

FORMAT = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    what: ClassVar[str]  # for errors
    remedy: ClassVar[str]
    max_bytes: ClassVar[int] = 1 << 20

    format: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        with open_record(path, FORMAT, cls.max_bytes, cls.what, cls.remedy) as values:
            try:
                return cls.model_validate(values)
            except ValidationError as error:
                stated = error.errors()[0].get("ctx", {}).get("error", "")  # by a validator of ours
                raise Damaged(stated) from None

    def content(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()
