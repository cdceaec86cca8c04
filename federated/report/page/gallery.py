"""The figures of one page."""

import logging
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import cached_property
from typing import TypeVar

from matplotlib.figure import Figure

from federated.report.figures.style import render
from federated.report.page.markup import Content, aside, image, tag
from federated.results.support import Missing

Shown = TypeVar("Shown")
_NARROW = 6.5  # inches. The text of a wider figure cannot be read on a phone, so there it scrolls
_log = logging.getLogger("federated.report")


class Drawn:
    """A figure that two pages share is rendered once."""

    def __init__(self, figure: Figure) -> None:
        self.figure, self.svg = figure, render(figure, "svg")

    @cached_property
    def png(self) -> bytes:
        return render(self.figure, "png")


class Gallery:
    """Numbers the figures, and keeps each for export."""

    def __init__(self, drawn: Mapping[str, Drawn] | None = None) -> None:
        """`drawn` are another page's figures, where this one's would be the same."""
        self.figures: dict[str, Drawn] = {}
        self._drawn, self._prefix = drawn or {}, ""

    def of_block(self, name: str) -> "Gallery":
        """A view whose figures are named after a block of features."""
        view = copy(self)
        view._prefix = f"block-{name}-"
        return view

    def show(self, plot: Callable[[Shown], Figure], results: Shown, caption: str) -> Content:
        """The figure, or the reason why there is none."""
        name = self._prefix + plot.__name__.removeprefix("plot_")
        try:
            drawn = self._drawn.get(name) or Drawn(plot(results))
        except Missing as reason:
            yield aside(str(reason))
        except Exception as error:  # one figure must not cost the rest of the page
            _log.warning("The report lacks its %s figure: %r", name, error)
            yield tag("p", f"The {name} figure could not be drawn ({type(error).__name__}).", "warning")
        else:
            self.figures[name], is_wide = drawn, bool(drawn.figure.get_figwidth() > _NARROW)
            numbered = f"Figure {len(self.figures)}. {caption}"
            yield tag(
                "figure",
                [image(drawn.svg, caption.split(". ")[0], is_wide=is_wide), tag("figcaption", numbered)],
                id=f"plot-{name}",
            )

    def files(self) -> Iterator[tuple[str, bytes]]:
        for name, drawn in self.figures.items():
            yield f"{name}.svg", drawn.svg
            yield f"{name}.png", drawn.png
