"""HTML as a tree of elements, in which a string can only ever be text."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from federated.text import printable

Content = Iterator[Element]
_PRINTED_ROWS = 25  # of a long table, as in page.css
RESTRICTION = (
    "Restricted: keep this page as you keep the data. Its single features and small counts can show who took "
    "part, and their diagnoses. The page to share is report.html, one folder up."
)


def tag(name: str, content: str | Iterable[Element] = "", kind: str = "", **attributes: str) -> Element:
    element = Element(name, {key: printable(value) for key, value in attributes.items()})
    if kind:
        element.set("class", kind)
    if isinstance(content, str):
        element.text = printable(content)
    else:
        element.extend(list(content))
    return element


def aside(text: str) -> Element:
    return tag("p", text, "aside")


def bullets(lines: Iterable[str]) -> Content:
    if items := [tag("li", line) for line in lines]:
        yield tag("ul", items)


def table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str | float]],
    *,
    total: Sequence[str] | None = None,
    text: Collection[int] = (0,),
    scrolls: bool = False,
    sorts: bool = True,
) -> Content:
    """`text` are the columns that are not numbers. A table of several rows can be sorted."""

    def row(cells: Iterable[str | float | list[Element]], name: str = "td") -> Element:
        shown = (cell if isinstance(cell, list) else str(cell) for cell in cells)
        return tag("tr", (tag(name, cell, "text" * (column in text)) for column, cell in enumerate(shown)))

    head = row(
        ([tag("button", heading)] if sorts and len(rows) > 2 else heading for heading in headings), "th"
    )
    parts = [
        tag("thead", [head]),
        tag("tbody", map(row, rows)),
        *([tag("tfoot", [row(total)])] if total else ()),
    ]
    yield tag("div", [tag("table", parts)], "table" + " long" * scrolls)
    if scrolls and len(rows) > _PRINTED_ROWS:
        yield tag("p", f"Only the first {_PRINTED_ROWS} rows are printed.", "aside printed")


def image(svg: bytes, description: str, *, is_wide: bool = False) -> Element:
    """An SVG that is an image's source can run no script and load nothing."""
    picture = tag("img", alt=description, src=f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}")
    return tag("div", [picture], "picture" + " wide" * is_wide)


def document(
    title: str, subtitle: str, sections: Mapping[str, Content], footer: str, *, restriction: str
) -> bytes:
    """`restriction` says why the page must not be shared. It is empty if it may be."""
    style, script = Element("style"), Element("script")
    style.text, script.text = (
        (files("federated.report") / name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    # The browser itself then refuses any request, and any script but this one.
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    )
    head = [
        tag("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": policy}),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", "Restricted: " * bool(restriction) + title),
        style,
    ]
    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = tag("nav", (tag("a", heading, href=f"#{anchor}") for heading, anchor in anchors.items()))
    body = [
        tag(
            "header",
            [
                tag("h1", title),
                tag("p", subtitle),
                *[tag("div", restriction, "warning")] * bool(restriction),
                links,
            ],
        ),
        tag("main", (tag("section", [tag("h2", h), *sections[h]], id=anchors[h]) for h in sections)),
        tag("footer", footer),
        script,
    ]
    page = tag("html", [tag("head", head), tag("body", body)], lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n".encode()


def _digest(element: Element) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256((element.text or "").encode()).digest()).decode()
