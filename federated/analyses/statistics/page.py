"""The sections of the two pages. The shareable one has only the summary."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from federated.analyses.statistics import figures, wording
from federated.analyses.statistics.findings import Findings, Tests
from federated.analyses.statistics.regression import LEVEL
from federated.analyses.statistics.results import StudyResult
from federated.analyses.statistics.wording import p_value
from federated.errors import by_reason
from federated.features.edges import edge_ends
from federated.report.figures import glass_brain
from federated.report.figures.style import label
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.page.own import NOT_ARRIVED
from federated.report.page.weights import plot_brain
from federated.report.wording import counted, listed
from federated.results.support import Support

_LISTED = 100
_COMPONENTS = 10


def sections(result: StudyResult, gallery: Gallery) -> dict[str, Content]:
    parts = {"Findings": _findings(result)}
    if found := result.findings:
        exported = aside(f"All are in full in export/{result.summary.noun}s.csv, beside this page.")
        parts |= _effects(result, found, gallery, exported)
        if found.components:
            parts["Network-based statistic"] = _components(found)
        parts["Differences between sites"] = _sites(result, found, gallery)
    return parts | {"Methods": (tag("p", text) for text in wording.methods(result.summary))}


def own_sections(own: StudyResult | None, study: StudyResult | None, gallery: Gallery) -> dict[str, Content]:
    """For a site's own page."""
    parts = {"Findings": _own_findings(own, study)}
    if own and own.findings:
        chosen = aside("These were chosen for their size at one site, so they overstate the effects.")
        parts |= _effects(own, own.findings, gallery, chosen)
        if own.regions and not own.findings.passes.any():
            parts["Strongest edges"] = _strongest_on_a_brain(own, own.findings, gallery)
    return parts


def _strongest_on_a_brain(result: StudyResult, found: Findings, gallery: Gallery) -> Content:
    edges = found.ranking()[: min(_LISTED, len(found.p) // 10 + 1)]
    caption = (
        f"The {counted(len(edges), 'edge')} with the smallest p. None is significant, so they may be noise."
    )
    strongest = Support(len(found.p), edges, result.regions, {}, found.effect[edges])
    yield from gallery.show(plot_brain, strongest, f"{caption} {glass_brain.KEY}")


def _own_findings(own: StudyResult | None, study: StudyResult | None) -> Content:
    yield tag("h3", "At this site alone")
    if own and own.findings:
        yield from bullets(wording.finding_lines(own.summary))
        yield from map(aside, _counts(own.findings, own.summary.noun))
        yield aside(
            f"The tests are adjusted for {listed(own.summary.covariates) or 'no covariate'}, and use no "
            "permutations. One site has little power, so finding nothing here is no evidence."
        )
    else:
        yield tag(
            "p", "Nothing can be tested here, since the outcome hardly varies or the subjects are too few."
        )
    yield tag("h3", "At all sites")
    if study:
        yield tag("p", " ".join(wording.cohort_lines(study.summary)))
        yield from bullets(wording.finding_lines(study.summary))
        yield aside("Which effects those are is restricted, and is known only to the coordinator.")
    else:
        yield aside(NOT_ARRIVED)


def _effects(result: StudyResult, found: Findings, gallery: Gallery, note: Element) -> dict[str, Content]:
    parts: dict[str, Content] = {
        f"{result.summary.noun.capitalize()}s": _features(result, found, gallery, note)
    }
    if found.networks:
        parts[f"Pairs of {result.summary.group_noun}s"] = _networks(result, found, found.networks, gallery)
    return parts


def _findings(result: StudyResult) -> Content:
    yield tag("p", " ".join(wording.cohort_lines(result.summary)))
    yield from bullets(wording.finding_lines(result.summary))
    if result.findings:
        yield from map(aside, _counts(result.findings, result.summary.noun))
    else:
        yield aside(
            "Whoever ran the study has the effects, tables and figures in restricted/report.html. A map of "
            "effects lets whoever has a person's scan tell whether it took part, and then their "
            "diagnosis."
        )


def _counts(found: Findings, noun: str) -> Iterator[str]:
    counts = found.counts
    cases = f", of whom {counts.cases:,} are cases" * bool(counts.cases)
    groups = f", in {counts.groups:,} independent groups" * (counts.groups < counts.subjects)
    yield f"Exactly {counted(counts.subjects, 'subject')} were analysed{cases}{groups}."
    for count, what in (
        (counts.incomplete, "Left out for lack of a covariate"),
        (counts.repeated, "Scans left out because the same person counts at another site"),
        (counts.with_gaps, f"Subjects who are missing from some {noun}s"),
        (
            np.isnan(found.p).sum(),
            f"{noun.capitalize()}s that do not vary, or have too few subjects to be tested",
        ),
    ):
        if count:
            yield f"{what}: {count:,}."


def _features(result: StudyResult, found: Findings, gallery: Gallery, note: Element) -> Content:
    effect, level = wording.effect_name(result.summary), f"a false discovery rate of {LEVEL:.0%}"
    level += f", also by {'approximate ' * (not found.permutations)}permutation"
    shown = found.ranking()[:_LISTED]
    if not len(shown):
        return
    if result.regions:
        caption = (
            f"{effect} of every edge, with regions in order of their {result.summary.group_noun}s. Below the "
            f"diagonal are all edges, and above it only those that pass at {level}. Grey was not tested."
        )
        yield from gallery.show(figures.plot_effects, result, caption)
        caption = f"The edges that pass at {level}, on a brain. {glass_brain.KEY}"
        yield from gallery.show(figures.plot_significant, result, caption)
    else:
        caption = f"The features with the smallest p, with 95% intervals. Those in colour pass at {level}."
        yield from gallery.show(figures.plot_strongest, result, caption)
    yield tag("h3", f"The {counted(len(shown), result.summary.noun)} with the smallest p")
    headings, longest = (["Region"] * 2, 20) if result.regions else (["Feature"], 40)
    names = [[f"{label(name, longest)} {centre}".rstrip() for name, centre in result.names(i)] for i in shown]
    yield from _table(result, found, shown, headings, names)
    yield aside(f"FDR q is the larger of q and q_permuted, so it is at most {LEVEL} only if confirmed.")
    yield note


def _networks(result: StudyResult, found: Findings, tests: Tests, gallery: Gallery) -> Content:
    noun, shown = result.summary.group_noun, tests.ranking()
    caption = (
        f"{wording.effect_name(result.summary)} of the mean edge of each pair of {noun}s. A dot marks a "
        f"pair that passes at a false discovery rate of {LEVEL:.0%}, among the pairs."
    )
    yield from gallery.show(figures.plot_network_effects, result, caption)
    yield from _table(result, tests, shown, [noun.capitalize()] * 2, [found.network_pairs[i] for i in shown])


def _table(
    result: StudyResult, tests: Tests, shown: np.ndarray, headings: list[str], names: Sequence[Sequence[str]]
) -> Content:
    t, i2 = tests.t, tests.heterogeneity.I2
    levels = {"p": tests.p, "FDR q": np.maximum(tests.q, tests.q_permuted)}
    levels |= {} if tests.p_fwe is None else {"FWE p": tests.p_fwe}
    rows = [
        [
            *name,
            f"{tests.effect[i]:.2f}",
            f"{tests.effect_low[i]:.2f} to {tests.effect_high[i]:.2f}",
            f"{t[i]:.2f}",
            *(p_value(values[i]) for values in levels.values()),
            "-" if np.isnan(i2[i]) else f"{i2[i]:.0%}",
            f"{tests.subjects[i]:,}",
        ]
        for i, name in zip(shown, names, strict=True)
    ]
    every = [*headings, wording.effect_name(result.summary), "95% interval", "t", *levels, "I²", "Subjects"]
    # No column is set as text, which a narrow page would wrap in mid-word.
    yield from table(every, rows, text=(), scrolls=len(rows) > 15)


def _components(found: Findings) -> Content:
    components, t = found.components or [], found.t
    yield tag(
        "p",
        f"The edges with |t| > {found.threshold:g} form {counted(len(components), 'connected set')}. A "
        "set's p is the share of permutations whose largest set had as many edges.",
    )
    rows = []
    for place, each in enumerate(components[:_COMPONENTS]):
        counts = (len(each.edges), len(np.unique(edge_ends(each.edges))), np.sum(t[each.edges] > 0))
        rows.append([str(place + 1), *(f"{count:,}" for count in counts), p_value(each.p)])
    yield from table(["Component", "Edges", "Regions", "Positive edges", "FWE p"], rows)


def _sites(result: StudyResult, found: Findings, gallery: Gallery) -> Content:
    unit = (
        "change for one unit of the outcome"
        if result.summary.cases is None
        else "difference, cases less controls"
    )
    caption = (
        f"Each site's own estimate for the {result.summary.noun}s with the smallest p. Lines are 95% "
        f"intervals of the adjusted {unit}. These were chosen for their size, so they overstate the effects."
    )
    if len(found.plotted):
        yield from gallery.show(figures.plot_forest, result, caption)
    if found.withheld:
        yield aside("These sites kept their own estimates back.")
        yield from bullets(by_reason(found.withheld))
