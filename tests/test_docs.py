import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from federated.settings.study import StudySettings

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/gp.md"])
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(blocks), {})
    assert re.search(r"0\.\d+", capsys.readouterr().out)


def test_every_study_setting_is_documented():
    names = set(StudySettings.model_fields) - {"data"}
    for field in StudySettings.model_fields.values():
        if isinstance(field.default, BaseModel):
            names |= set(type(field.default).model_fields)
    page = (ROOT / "docs/study-file.md").read_text("utf-8")
    titles = re.findall(r"^(?:\||###) (`[^|\n]*)", page, re.MULTILINE)  # headings, and rows' first cells
    assert names <= set(re.findall(r"`\[?(\w+)", " ".join(titles)))


def test_links_lead_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("sites/**/*.md")):
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not path.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, target, anchor))
    assert not broken
