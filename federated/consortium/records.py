"""The consortium's stored JSON files."""

import json
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from federated.errors import InputError
from federated.storage.kept import read_small

FORMAT = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    what: ClassVar[str]  # for errors
    remedy: ClassVar[str]
    max_bytes: ClassVar[int] = 1 << 20

    format: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_small(path, cls.max_bytes)
        try:
            values = json.loads(content)
            if values["format"] > FORMAT:
                raise InputError(
                    f"{path} is from a newer release (format {values['format']}). Upgrade federated."
                )
            return cls.model_validate(values)
        except InputError:
            raise
        except ValidationError as error:
            stated = error.errors()[0].get("ctx", {}).get("error")  # by a validator of ours
            cause = f" {stated}" if stated else ""
        except (ValueError, KeyError, TypeError, RecursionError):
            cause = ""
        raise InputError(f"{path} is damaged, or is not {cls.what}.{cause} {cls.remedy}")

    def content(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()
