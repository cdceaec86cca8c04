"""What all figures share. They are laid out in inches, since a layout engine would double their cost."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from federated.text import printable

WIDTH = 9.0
BLUE, ORANGE, RED, GREY, PALE, DARK = "#1f5fa8", "#d9822b", "#c0392b", "#7b8591", "#d5dae0", "#1c2430"
TANGENT = "Matrix logarithms: each feature mixes many correlations, so these are not plain edges."

_LONGEST_LABEL = 24
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # one that a browser may use instead, of the same width
    "text.color": DARK,
    "text.parse_math": False,  # or a name with two dollar signs would be read as a formula
    "axes.edgecolor": GREY,
    "axes.labelcolor": DARK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # which spares matplotlib the search for a place
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "xtick.color": GREY,
    "xtick.labelcolor": DARK,
    "ytick.color": GREY,
    "ytick.labelcolor": DARK,
    "svg.fonttype": "none",
    "svg.hashsalt": "federated",  # the same results give the same file
}


@contextmanager
def styled() -> Iterator[None]:
    """Sets aside the user's own settings, of which one hands all text to LaTeX."""
    with style.context(["default", _SETTINGS]):
        yield


def panel(figure: Figure, left: float, bottom: float, width: float, height: float, **settings: Any) -> Axes:
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up), **settings)


def write(figure: Figure, left: float, bottom: float, text: str, **settings: Any) -> None:
    across, up = figure.get_size_inches()
    figure.text(left / across, bottom / up, text, **settings)


def note_tangent(figure: Figure) -> None:
    write(figure, 0.15, 0.1, TANGENT, color=RED, size=8.5, wrap=True)


def label(name: str, longest: int = _LONGEST_LABEL) -> str:
    """A user's name, cut in the middle, since names that start alike often differ at their ends."""
    text, half = printable(name), longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def room_for(labels: Sequence[str]) -> float:
    return 0.25 + 0.085 * max(map(len, labels))


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    """From the top. Texts cost far less than ticks, and stay plain when the figure is drawn later."""
    axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    for row, text in enumerate(labels):
        if text:
            axes.text(-0.02, row, text, ha="right", va="center", transform=axes.get_yaxis_transform())


@styled()
def render(figure: Figure, kind: str) -> bytes:
    """`kind` is "svg" or "png"."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()
