"""What the model selects."""

import numpy as np

from federated.coordinator.solver.fit import MOST_RANKED
from federated.report import figures, verdict
from federated.report.figures.style import TANGENT
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, table, tag
from federated.report.support import Missing, Support, why_no_atlas
from federated.report.wording import Results, is_tangent, percent

MOST_ROWS = MOST_RANKED


def edge_section(results: Results, gallery: Gallery) -> Content:
    try:
        support = Support.of(results)
    except Missing as reason:
        yield aside(str(reason))
        return
    noun, share = support.noun, percent(len(support) / support.n_features)
    yield tag(
        "p",
        f"The final model selects {len(support):,} of {support.n_features:,} {noun}s ({share}), counting "
        f"those that any site uses. {_what_is_known(support)}",
    )
    if (pictured := support.pictured()).part_of:
        yield tag(
            "p", f"That is too many to show a pattern, so the {len(pictured):,} largest stand for them."
        )
    if len(support) == support.n_features and not pictured.part_of:
        yield tag(
            "p",
            f"With every {noun} selected, the selection points to none. A larger λ selects fewer.",
            "warning",
        )
    elif not len(support):
        yield tag("p", f"No {noun} is selected, so predictions depend only on the site.", "warning")
    elif verdict.site_finding(results).answer != verdict.YES:
        text = f"The model is not shown to be better than guessing, so these {noun}s may be noise."
        yield tag("p", text, "warning")
    if is_tangent(results):
        yield tag("p", TANGENT, "warning")
    if support.regions is None:
        yield aside(f"{why_no_atlas(results)} So features are listed by their place in the data, from 0.")
    else:
        yield from _pictures(results, support, gallery)
    if len(support):
        yield from _table(support)


def _what_is_known(support: Support) -> str:
    if support.ranks is None:
        return "The results hold no weights, so their signs and sizes are not shown."
    if support.signs is None:
        return "The results hold no weights or signs, only the order of the largest over all sites."
    return "The results hold no weights, only the order and signs of the largest in the sites' mean model."


def _pictures(results: Results, support: Support, gallery: Gallery) -> Content:
    regions = support.regions
    assert regions
    order = "grouped by network" if regions.networks else "in the order of the data"
    if regions.networks and regions.group_noun != "network":
        order = "grouped by where they lie, since the study names no networks"
    yield from gallery.show(
        figures.plot_support, results, f"The support matrix. Its rows and columns are regions, {order}."
    )
    caption = (
        "The selected edges in a glass brain. A larger dot is a region with more of them, drawn or not. "
        f"Any small brains below show the pairs of {regions.group_noun}s that most exceed an even share; "
        "that is not a test."
    )
    if not support.is_telling:
        caption = "The atlas's regions in a glass brain."
    yield from gallery.show(figures.plot_brain, results, caption)


def _table(support: Support) -> Content:
    shown, regions = support.ranking()[:MOST_ROWS], support.regions
    words: dict[str, list[str]] = {}
    numbers = {}
    if regions:
        ends = support.ends[:, shown]
        for letter, end in zip("AB", ends.tolist(), strict=True):
            words[f"Region {letter}"] = [regions.describe(region) for region in end]
            if regions.networks:
                words[f"{regions.group_noun.capitalize()} {letter}"] = [
                    regions.networks[region] for region in end
                ]
        if regions.centres is not None:
            numbers["Length, mm"] = np.linalg.norm(np.subtract(*regions.centres[ends]), axis=1)
    if support.ranks is not None:
        numbers["Rank by size"] = support.ranks[shown]
    if support.signs is not None:
        words["Speaks for"] = [("control", "", "case")[sign + 1] for sign in support.signs[shown]]
    numbers |= {
        f"{kind.capitalize()}, of {total:,}": count[shown] for kind, (count, total) in support.counts.items()
    }
    columns = {support.noun.capitalize(): list(map(str, support.selected[shown])), **words}
    columns |= {name: [f"{value:,.0f}" for value in values] for name, values in numbers.items()}
    yield tag("h3", f"Table of {support.noun}s")
    yield aside(
        f"It lists {support.which(MOST_ROWS)}."
        + " A region's MNI coordinates follow its name." * bool(regions and regions.centres is not None)
        + " On the right is how many fits to part of the subjects select it too." * bool(support.counts)
        + " The command “federated report” exports them all."
    )
    yield from table(
        list(columns), list(zip(*columns.values(), strict=True)), text=range(1, 1 + len(words)), scrolls=True
    )
