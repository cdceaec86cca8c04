"""The project's Markdown pages, as a renderer sees them."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "sites/**/*.md")
    for path in ROOT.glob(pattern)
)


def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _spans(page):
    return [span for token in _tokens(page) for span in token.children or ()]


def blocks(page):
    """Each block's language and text. An indented block is taken as text."""
    return [
        (token.info if token.type == "fence" else "text", token.content)
        for token in _tokens(page)
        if token.type in ("fence", "code_block")
    ]


def inline_code(page):
    return [span.content for span in _spans(page) if span.type == "code_inline"]


def links(page):
    return [link for span in _spans(page) if (link := span.attrs.get("href") or span.attrs.get("src"))]


def anchors(page):
    """As GitHub names them."""
    tokens = _tokens(page)
    titles = [
        "".join(span.content for span in tokens[at + 1].children)
        for at, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
