import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, inline_code, links


def local_links(page):
    """Each link's file and anchor."""
    return [
        (
            ((ROOT / page).parent / unquote(url.path) if url.path else ROOT / page).resolve(),
            unquote(url.fragment),
        )
        for url in map(urlsplit, links(page))
        if not url.scheme
    ]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_of_the_project_and_a_heading_in_it(page):
    for path, anchor in local_links(page):
        assert path.exists() and path.is_relative_to(ROOT)
        assert not anchor or anchor in anchors(path), f"{path.name} has no #{anchor}"


def test_a_page_leads_to_every_file_in_docs():
    linked = {path for page in PAGES for path, _ in local_links(page) if path != ROOT / page}
    assert set((ROOT / "docs").rglob("*.*")) <= linked


def test_the_pages_that_the_source_names_exist():
    patterns = ("federated/**/*.py", "benchmarks/**/*.py", "protos/**/*.proto", "sites/**/*.toml")
    texts = (path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern))
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and named <= set(PAGES)


def test_the_architecture_names_every_folder_and_no_missing_file():
    paths = [
        text
        for text in inline_code("docs/explanation/architecture.md")
        if re.fullmatch(r"[\w/]+(/|\.py)", text)
    ]
    assert [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "federated"))
    ] == []
    assert {f"{path.parent.name}/" for path in ROOT.glob("federated/*/__init__.py")} <= set(paths)
