"""Reading a page back with parsers that are not the report's own."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.figures, self.rows, self._words, self._open = {}, [], [], ""
        self.feed(path.read_text("utf-8"))
        self.rows = [row for row in self.rows if row]  # less the headings
        self.text = " ".join(self._words)

    def handle_starttag(self, tag, attributes):
        self._open, attributes = tag, dict(attributes)
        if tag == "figure":
            self._figure = attributes["id"].removeprefix("plot-")
        elif tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.figures[self._figure] = [text.text for text in svg.iterfind(".//{*}text")]
        elif tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        if self._open not in ("style", "script"):
            self._words.append(data)
        if self._open == "td":
            self.rows[-1].append(data)
