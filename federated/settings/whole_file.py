"""What a study file and a site file have in common."""

from pathlib import Path
from typing import Any, Self, get_args

from pydantic import PrivateAttr, ValidationInfo, model_validator

from federated.settings.section import Section, settings_folder

FORMAT = 1
_TOP = "above the first [table]"


class WholeFile(Section):
    _folder: Path = PrivateAttr(Path())

    @property
    def folder(self) -> Path:
        """Where a relative path to the atlas or the networks starts."""
        return self._folder

    @model_validator(mode="wrap")
    @classmethod
    def _known_format(cls, values: Any, validate: Any, info: ValidationInfo) -> Self:
        # First, since a newer file's settings would otherwise be reported as misspelt.
        if isinstance(values, dict) and isinstance(found := values.get("format"), int) and found > FORMAT:
            raise ValueError(f"this file has format {found}, from a newer release. Upgrade federated.")
        if isinstance(values, dict):
            cls._refuse_misplaced(values)
        settings: Self = validate(values)
        settings._folder = settings_folder(info) or settings._folder
        return settings

    @classmethod
    def _refuse_misplaced(cls, values: dict[str, Any]) -> None:
        """In TOML, a line added to the end of a file falls under whichever table came last."""
        homes: dict[str, list[str]] = {}
        for name, field in cls.model_fields.items():
            kinds = (field.annotation, *get_args(field.annotation))
            tables = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
            if name == "analysis":  # whose keys are not known here
                continue
            for key in tables[0].model_fields if tables else [field.alias or name]:
                homes.setdefault(key, []).append(f"under [{name}]" if tables else _TOP)
        found = [(key, _TOP) for key in values if key not in cls.model_fields]
        for name, table in values.items():
            if isinstance(table, dict) and name in cls.model_fields and name != "analysis":
                found += [(key, f"under [{name}]") for key in table]
        for key, place in found:
            if place not in homes.get(key, [place]):
                raise ValueError(f"'{key}' is {place}. Move it {' or '.join(homes[key])}.")
