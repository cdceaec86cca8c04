import re
import tomllib

import pytest
from pydantic import BaseModel

from federated.analyses.gp.settings import GpSettings
from federated.settings.blocks import BlockSettings
from federated.settings.cluster import ClusterSettings
from federated.settings.data import DataSettings
from federated.settings.study import StudySettings
from tests.docs.pages import ROOT
from tests.docs.settings import validate

STUDY_TABLES = [
    type(field.default)
    for field in StudySettings.model_fields.values()
    if isinstance(field.default, BaseModel)
]


@pytest.mark.parametrize(
    ("page", "tables"),
    [
        ("reference/study-file", [StudySettings, *STUDY_TABLES, BlockSettings, GpSettings]),
        ("reference/data", [DataSettings]),
        ("reference/cluster", [ClusterSettings]),
    ],
)
def test_every_setting_is_documented(page, tables):
    names = {name for table in tables for name in table.model_fields} - {"data"}
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    titles = re.findall(r"^(?:\||##+) (`[^|\n]*)", text, re.MULTILINE)  # headings, and rows' first cells
    assert names <= set(re.findall(r"`\[?(\w+)", " ".join(titles)))


@pytest.mark.parametrize("name", sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("sites/**/*.toml")))
def test_a_ready_file_is_valid(name):
    validate(tomllib.loads((ROOT / name).read_text("utf-8")))
