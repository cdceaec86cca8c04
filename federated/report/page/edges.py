"""What the model selects."""

import numpy as np

from federated.analyses.linear.coordinator.fit import MOST_RANKED
from federated.report import figures, verdict
from federated.report.figures.glass_brain import KEY
from federated.report.figures.style import TANGENT
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, table, tag
from federated.report.wording import is_tangent, percent
from federated.results.fields import Results, is_restricted, n_selected
from federated.results.support import Support, study_regions, why_no_atlas

MOST_ROWS = MOST_RANKED


def edge_section(results: Results, gallery: Gallery) -> Content:
    n_features, count = results["cohort"]["features"], n_selected(results["model"])
    noun = "edge" if study_regions(results) else "feature"
    text = f"The final model uses all {n_features:,} {noun}s. A larger λ selects fewer."
    if count < n_features:
        text = (
            f"The final model selects {count:,} of {n_features:,} {noun}s ({percent(count / n_features)}), "
            "counting those that any site uses."
        )
    yield tag("p", text)
    if not count:
        yield tag("p", f"No {noun} is selected, so predictions depend only on the site.", "warning")
    elif verdict.site_finding(results).answer != verdict.YES:
        text = f"The model is not shown to be better than guessing, so these {noun}s may be noise."
        yield tag("p", text, "warning")
    if is_tangent(results):
        yield tag("p", TANGENT, "warning")
    yield from (_features if is_restricted(results) else _networks)(results, gallery)


def _networks(results: Results, gallery: Gallery) -> Content:
    found, count = results["model"]["by_network"], n_selected(results["model"])
    if found and (found["largest"] or 0 < count < results["cohort"]["features"]):
        which = f"among the model's {found['n_largest']:,} largest" if found["largest"] else "selected"
        caption = f"For each pair of networks, the share of its edges that are {which}."
        if (regions := study_regions(results)) and regions.group_noun != "network":
            caption += " The study names no networks, so regions are grouped by where they lie."
        caption += " A grey pair has too few edges to show." * any(None in row for row in found["selected"])
        yield from gallery.show(figures.plot_networks, results, caption)
    if count:
        yield aside(
            "This page names no single edge or feature, since a list of them can show whether a given scan "
            "took part. Whoever ran the study has them in restricted/report.html."
        )


def _features(results: Results, gallery: Gallery) -> Content:
    support = Support.of(results)
    if (pictured := support.pictured()).part_of:
        yield tag(
            "p", f"That is too many to show a pattern, so the {len(pictured):,} largest stand for them."
        )
    if len(support) and support.signs is None:
        what = "signs and sizes are" if support.ranks is None else "signs are"
        yield aside(f"Each site keeps its own weights, so their {what} not known here.")
    if support.regions:
        yield from _pictures(results, support, gallery)
    elif not support.names:
        yield aside(f"{why_no_atlas(results)} So features are listed by their place in the data, from 0.")
    if support.is_telling:
        yield from _table(support)


def _pictures(results: Results, support: Support, gallery: Gallery) -> Content:
    regions = support.regions
    assert regions
    order = "grouped by network" if regions.networks else "in the order of the data"
    if regions.networks and regions.group_noun != "network":
        order = "grouped by where they lie, since the study names no networks"
    yield from gallery.show(
        figures.plot_support, results, f"The support matrix. Its rows and columns are regions, {order}."
    )
    caption = f"Where the edges lie, in a glass brain: {support.pictured().which(len(support))}. {KEY}"
    yield from gallery.show(figures.plot_brain, results, caption)


def _table(support: Support) -> Content:
    shown, regions = support.ranking()[:MOST_ROWS], support.regions
    words: dict[str, list[str]] = {}
    numbers = {}
    if support.names:
        words["Name"] = [support.names[index] for index in support.selected[shown]]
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
