"""A site's own page: its cohort, its scores beside the study's, and its weights. It never leaves the site."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from federated.outcomes import outcome_of
from federated.report import figures, tables, verdict
from federated.report.figures.scores import Interval, plot_intervals
from federated.report.figures.style import BLUE, GREY, ORANGE, TANGENT
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, document, table, tag
from federated.report.page.pages import FOOTER, featured
from federated.report.page.participants import flow_section, table_one_section
from federated.report.page.performance import performance_section
from federated.report.page.sections import cards
from federated.report.page.weights import weight_pictures, weight_table
from federated.report.wording import (
    amount,
    bracketed,
    class_counts,
    class_line,
    counted,
    number,
    second_score,
)
from federated.results.comparison import finished
from federated.results.fields import Comparison, Part, Results, Stored, scored_parts
from federated.results.own import OwnWeights
from federated.results.support import Support, regions_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from federated.analyses.analysis import Analysis

NOT_ARRIVED = "The study's results have not arrived, so only this site's figures are shown."
_STAYS = (
    "Restricted: keep this page as you keep the data. It was made at this site, and nobody else has seen its "
    "figures. Its weights and small counts can show who took part, and their diagnoses. The page to share is "
    "report.html, one folder up."
)
_MEANINGS = {
    "weights": "These are the weights of the model that this site keeps.",
    "correlations": "A Gaussian process has no weights. In their place is each feature's correlation with "
    "the model's decisions, among this site's training subjects. It shows what goes with a decision, and not "
    "what the model needs in order to reach it.",
    "common": "The private model is the same at every site, so these weights are also in the study's report. "
    "They hold noise. The command “federated adapt” moves them towards this site's subjects.",
}


def own_page(analysis: "type[Analysis]", own: Stored, results: Stored | None, study_hash: str) -> bytes:
    """`results` are the study's shareable ones, if they have arrived."""
    return _document(own, analysis.own_report(own, _of_same_run(own, results), Gallery()), study_hash)


def own_comparison_page(
    models: Mapping[str, Stored], comparison: Comparison | None, study_hash: str
) -> bytes:
    every = finished(comparison) if comparison else {}
    models = {name: models[name] for name in every if name in models} or models
    beside = {name: _of_same_run(own, every.get(name)) for name, own in models.items()}
    chosen = comparison and featured(comparison)["model"]["id"]
    name = next((name for name, own in models.items() if own["model"]["id"] == chosen), next(iter(models)))
    which = f"Of one model: {name}{', which the study’s report also shows in full' * bool(beside[name])}."
    parts = classifier_sections(models[name], beside[name], Gallery())
    parts = {heading: chain([aside(which)], content) for heading, content in parts.items()}
    return _document(models[name], {"Models": _models(models, beside), **parts}, study_hash)


def _of_same_run(own: Stored, results: Stored | None) -> Stored | None:
    return results if results and own["model"]["id"] in ("", results["model"]["id"]) else None


def _document(own: Stored, parts: Mapping[str, Content], study_hash: str) -> bytes:
    cohort, classes = own["cohort"], ", ".join(class_counts(own))
    more = f", and {cohort['held_out']:,} more held out" * bool(cohort["held_out"])
    subtitle = f"{counted(cohort['subjects'], 'subject')}{f' ({classes})' * bool(classes)}{more}."
    return document(
        f"Site {own['sites'][0]['name']}: its own results",
        f"{subtitle} {class_line(own)}",
        {**parts, "Cohort": chain(flow_section(own), table_one_section(own, "The subjects"))},
        f"Study {study_hash}. {FOOTER}",
        restriction=_STAYS,
    )


def classifier_sections(own: Stored, results: Results | None, gallery: Gallery) -> dict[str, Content]:
    return {"Scores": _scores(own, results, gallery), "Weights": weight_section(own, gallery)}


def _assessed(results: Results | None) -> dict[Part, verdict.Assessment]:
    return {each.part: each for each in verdict.assessments(results)} if results else {}


def _scores(own: Results, results: Results | None, gallery: Gallery) -> Content:
    here, everywhere, outcome = _assessed(own), _assessed(results), outcome_of(own)
    if not here:
        yield aside(verdict.NOT_SCORED)
        return
    if all(scored.beats_chance is None for scored in here.values()):
        yield tag(
            "p",
            f"The outcome varies too little among this site's subjects to give an {outcome.scores[0].short}.",
        )
    else:
        yield from cards([verdict.site_finding(own), verdict.covariate_finding(own)])
    yield tag("p", caution(has_study=bool(results)))
    points = []
    for part, scored in here.items():
        points.append(Interval(scored.where, scored.headline, BLUE))
        points += [Interval("covariates alone", each, ORANGE) for each in [scored.covariates] if each]
        points += [Interval("all sites", each.headline, GREY) for each in [everywhere.get(part)] if each]

    def plot_estimates(rows: Sequence[Interval]) -> "Figure":
        return plot_intervals([row for row in rows if row.estimate["value"] is not None], outcome)

    caption = f"This site's scores{', beside those of all sites' * bool(results)}. {outcome.words.headline}"
    yield from gallery.show(plot_estimates, points, caption)
    yield from _score_table(own, results)
    if any(scores.get("within_site_roc") for scores in scored_parts(own).values()):
        caption = "This site's ROC curves, with their AUCs."
        yield from gallery.show(figures.plot_roc, own, caption)
    for part in (part for part, scores in scored_parts(own).items() if "confusion" in scores):
        yield tag("h3", tables.score_title(own, part))
        yield from table(*tables.class_table(own, part))
    yield from performance_section(own, gallery)


def caution(*, has_study: bool) -> str:
    return (
        "One site has few subjects, so its intervals are wide, and sites differ by chance alone. Unless the "
        "interval here excludes the whole study's score, take that as the better guide to this site too."
        + f" {NOT_ARRIVED}"
        * (not has_study)
    )


def _score_table(own: Results, results: Results | None) -> Content:
    outcome, everywhere, rows = outcome_of(own), _assessed(results), []
    headline, second = outcome.scores[:2]
    text = amount if second.is_error else number

    def row(name: str, of: Results, scored: verdict.Assessment) -> list[str]:
        values = (
            second_score(of, each, scored.part, "~") for each in (scored.second["value"], scored.guessed)
        )
        return [name, bracketed(scored.headline), *values]

    for part, scored in _assessed(own).items():
        rows.append(row(f"{scored.where}, here (n = {scored.scores['subjects']:,})", own, scored))
        if results and part in everywhere:
            rows.append(row(f"{scored.where}, at all sites", results, everywhere[part]))
    if tables.is_corrected(own) and (chosen := own["cross_validation"]):
        values = number(chosen[headline.key]), text(chosen[second.key]), text(chosen["baseline"][second.key])
        rows.append(["The chosen model's folds, here (uncorrected)", *values])
    headings = ["", f"{headline.heading} (95% interval)", second.heading, outcome.words.guess_heading]
    yield from table(headings, rows, sorts=False)
    yield aside(
        f"The last column is the {second.title} of {outcome.words.guessing}."
        + (
            " In the last row, the same folds helped to choose the model. The other rows are corrected for "
            f"that choice, so report those. {tables.WHY_THEY_DIFFER}"
        )
        * tables.is_corrected(own)
    )


def _models(models: Mapping[str, Results], beside: Mapping[str, Results | None]) -> Content:
    first = next(iter(models.values()))
    title = outcome_of(first).scores[0].heading
    for part, scored in _assessed(first).items():
        rows = [
            [
                name,
                *(
                    bracketed(s.headline) if (s := _assessed(of).get(part)) else "-"
                    for of in (own, beside[name])
                ),
            ]
            for name, own in models.items()
        ]
        yield tag("h3", scored.where)
        yield from table(["Model", f"{title} here", "At all sites"], rows)
    yield aside(
        "Brackets hold 95% intervals. The best of several models at one site is partly the luckiest, so its "
        "score is optimistic. Choose a model by its score at all sites."
    )


def weight_section(own: Stored, gallery: Gallery) -> Content:
    kind, outcome = own["weights_are"], outcome_of(own)
    noun = "correlation" if kind == "correlations" else "weight"
    side = "its class" if outcome.n_models > 1 else "a case" if outcome.chance else "a higher target"
    yield tag(
        "p",
        f"{_MEANINGS[kind]} A positive {noun} speaks for {side}. Other subjects would give other {noun}s, so "
        "rely on broad patterns and not on single features.",
    )
    for place, each in enumerate(own["weights"]):
        names = [f"block {each['block']}"] * bool(each["block"])
        names += [f"class {each['of_class']} against the rest"] * bool(each["of_class"])
        if heading := ", ".join(names):
            yield tag("h3", heading[0].upper() + heading[1:])
        yield from _weights(each, gallery.of_block(str(place)), noun)


def _weights(weights: OwnWeights, gallery: Gallery, noun: str) -> Content:
    if not weights["nonzero"]:
        yield aside(f"Every {noun} is zero at this site.")
        return
    largest = Support(
        weights["features"],
        np.array(weights["largest"], dtype=np.int64),
        regions_for(weights["features"], weights["measure"], weights["atlas"]),
        {},
        np.array(weights["values"]),
        part_of=weights["nonzero"] if weights["nonzero"] > len(weights["largest"]) else None,
        names=weights["names"],
    )
    if weights["nonzero"] < weights["features"]:
        yield aside(f"Of {weights['features']:,} {noun}s, {weights['nonzero']:,} are not zero.")
    if weights["per_deviation"]:
        yield aside("Each weight is given for one standard deviation of its feature at this site.")
    if weights["measure"] == "logarithm":
        yield tag("p", TANGENT, "warning")
    yield from weight_pictures(largest, gallery, noun)
    if largest.regions:
        yield from weight_table(largest, noun)
