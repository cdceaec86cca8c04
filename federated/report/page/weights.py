"""Weights with their signs and sizes, which only a site's own page and the private model's may show."""

from dataclasses import replace
from typing import TYPE_CHECKING

from federated.report.page.markup import Content, table
from federated.report.wording import counted
from federated.results.support import Support

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from federated.report.page.gallery import Gallery

_LISTED = 30


def weight_pictures(largest: Support, gallery: "Gallery", noun: str = "weight") -> Content:
    """Of edges, a brain and a matrix. Of other features, a table. `largest` has them in order of size."""
    if largest.regions is None:
        yield from weight_table(largest, noun)
        return
    from federated.report.figures.glass_brain import KEY

    which = f"The {counted(len(largest), f'largest {noun}')}"
    yield from gallery.show(plot_brain, largest, f"{which} in a glass brain. {KEY}")
    yield from gallery.show(plot_support, largest, f"{which} as a matrix.")


def weight_table(largest: Support, noun: str) -> Content:
    assert largest.weights is not None
    first = replace(largest, selected=largest.selected[:_LISTED])
    if regions := first.regions:
        headings, names = (
            ["Region A", "Region B"],
            [list(map(regions.describe, ends)) for ends in first.ends.T],
        )
    else:
        headings, names = (
            ["Feature"],
            [[first.names[i] if first.names else f"Feature {i}"] for i in first.selected],
        )
    rows = [[*name, f"{weight:.3g}"] for name, weight in zip(names, largest.weights, strict=False)]
    yield from table([*headings, noun.capitalize()], rows, text=range(len(headings)), scrolls=bool(regions))


def plot_brain(largest: Support) -> "Figure":
    from federated.report.figures.glass_brain import EdgeSet, glass_brain
    from federated.report.figures.style import BLUE, RED

    assert largest.regions and largest.weights is not None
    sets = [
        EdgeSet("Positive", RED, largest.ends[:, largest.weights > 0]),
        EdgeSet("Negative", BLUE, largest.ends[:, largest.weights < 0]),
    ]
    return glass_brain(largest.regions, sets)


def plot_support(largest: Support) -> "Figure":
    from federated.report.figures.matrix import support_figure

    assert largest.regions
    return support_figure(largest, largest.regions)
