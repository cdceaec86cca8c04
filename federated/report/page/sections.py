"""The sections that are alike for every classifier: the verdict, the scores behind it, and the cohort."""

from collections.abc import Iterable
from itertools import compress

from federated.outcomes import outcome_of
from federated.report import figures, notes, tables, verdict
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.page.participants import flow_section, table_one_section, why_not_described
from federated.report.page.performance import performance_section
from federated.report.participants import has_participants
from federated.report.site_intervals import heterogeneity, site_intervals
from federated.report.wording import class_headings, counted, total
from federated.results.fields import (
    CohortSummary,
    Part,
    Results,
    min_count,
    scored_parts,
)
from federated.text import first_few

_TONES = {verdict.YES: "yes", verdict.UNTESTED: "untested"}


def within_site(results: Results) -> str:
    outcome = outcome_of(results)
    return (
        f"{outcome.words.headline} Knowing only the site gives {outcome.chance:g}, and a perfect model gives "
        "1. The answer is yes only if the lead is more than the 95% intervals leave in doubt. “Not clearly” "
        "does not show that there is nothing to find."
    )


def cards(findings: Iterable[verdict.Finding]) -> Content:
    boxes = []
    for question, answer, reasons in findings:
        content = [tag("h3", question), tag("strong", answer), *(tag("p", reason) for reason in reasons)]
        boxes.append(tag("div", content, f"finding {_TONES.get(answer, 'doubtful')}"))
    yield tag("div", boxes, "findings")


def verdict_section(results: Results, gallery: Gallery) -> Content:
    yield from cards(verdict.findings(results))
    yield from (tag("p", problem, "warning") for problem in verdict.cautions(results))
    if verdict.assessments(results):
        first = f" The first is {verdict.estimate_method(results)}." if results["estimate"] else ""
        yield from gallery.show(
            figures.plot_estimates, results, f"The scores to report.{first} {within_site(results)}"
        )
    if results.get("permutation_test"):
        caption = "The permutation test. Each shuffle of the labels, within sites, repeats the whole search."
        yield from gallery.show(figures.plot_permutations, results, caption)


def score_section(results: Results, gallery: Gallery) -> Content:
    if not verdict.assessments(results):
        yield aside(verdict.NOT_SCORED)
    if scored_parts(results):
        yield from _site_scores(results, gallery)
    if apart := results.get("held_out_sites"):
        names = first_few([site["name"] for site in apart["sites"]], 5)
        yield tag("h3", f"Held-out sites, predicted by the mean model: {names}")
        if scored_parts(apart):
            yield from _score_table(apart, "held_out")
        everybody = apart["cohort"] | {"held_out": apart["cohort"]["subjects"]}
        yield from bullets(notes.score_notes(apart | {"cohort": everybody}))
    yield from performance_section(results, gallery)


def _score_table(results: Results, part: Part) -> Content:
    headings, rows, overall = tables.score_table(results, part)
    place, intervals = headings.index(outcome_of(results).scores[0].short) + 1, site_intervals(results, part)
    if rows and intervals:
        for row in rows:
            row.insert(
                place, "{low:z.2f} to {high:z.2f}".format(**own) if (own := intervals.get(row[0])) else "-"
            )
        headings.insert(place, "95% interval")
        overall.insert(place, "")
    yield from table(headings, rows, total=overall)
    if "confusion" in scored_parts(results)[part]:
        yield from table(*tables.class_table(results, part))
    lines = [*tables.lines_beneath(results, part), *tables.density_lines(scored_parts(results)[part])]
    if found := heterogeneity(results, part):
        lines.append(
            f"Over these {found.sites} sites, Cochran's Q is {found.q:.1f} (p = {found.p:.2g}), and "
            f"I², the share of their AUCs' variance that chance does not explain, is {found.i_squared:.0%}."
        )
    yield aside(" ".join(lines))


def _site_scores(results: Results, gallery: Gallery) -> Content:
    parts = scored_parts(results)
    caption = "Each site's scores, with 95% intervals. Points to the right of a dashed line beat guessing."
    yield from gallery.show(figures.plot_sites, results, caption)
    for part in parts:
        yield tag("h3", tables.score_title(results, part))
        yield from _score_table(results, part)
    yield aside(outcome_of(results).words.sites_key)
    yield from bullets(notes.score_notes(results))
    caption = (
        "ROC curves, with their AUCs. The curves come from bins of several subjects, so they are smoother "
        "than the data. With sites mixed, a model gains from merely recognising the site."
    )
    if any("within_site_roc" in scores for scores in parts.values()):
        yield from gallery.show(figures.plot_roc, results, caption)


def cohort_section(results: Results) -> Content:
    if has_participants(results):
        yield from flow_section(results)
        yield from table_one_section(results)
        if apart := results.get("held_out_sites"):
            yield from (
                table_one_section(apart, "The subjects of the held-out sites")
                if apart["participants"]["table"]
                else ()
            )
        yield tag("h3", "Sites")
    yield from _sites(results)
    if not has_participants(results):
        yield from _exclusions(results)
        yield from why_not_described(results)
    yield from bullets(notes.cohort_notes(results))


def _sites(results: Results) -> Content:
    cohort, sites, classes = results["cohort"], results["sites"], outcome_of(results).classes
    extra = {"Held out": cohort["held_out"], "Excluded": cohort["excluded"]}

    def counts(of: CohortSummary) -> list[int]:
        optional = compress((of["held_out"], of["excluded"]), extra.values())
        return [of["subjects"], *classes(of).values(), *optional]

    rows = [
        [site["name"], *(f"{count:,}" for count in counts(site["cohort"]))]
        for site in sites
        if "withheld" not in site["cohort"]
    ]
    headings = [
        "Site",
        "Training subjects",
        *class_headings(results)[: len(classes(cohort))],
        *filter(extra.get, extra),
    ]
    totals = [total(results, count, about="~") for count in counts(cohort)]
    yield from table(headings, rows, total=["All sites", *totals])
    is_rounded = "cohort" in results.get("rounded", ())
    if kept := len(sites) - len(rows):
        yield aside(
            f"The totals include {counted(kept, 'site')} whose own counts are withheld"
            + f", and so are rounded to the nearest {2 * min_count(results)}" * is_rounded
            + "."
        )
    if rows and results["seed"] is None:
        yield aside("Each site rounds its counts down, but for those of training subjects.")


def _exclusions(results: Results) -> Content:
    cohort, is_rounded = results["cohort"], "cohort" in results.get("rounded", ())
    reasons = [[why, f"{count:,}"] for why, count in notes.exclusions(results)]
    unexplained = cohort["excluded"] - sum(count for _, count in notes.exclusions(results))
    if unexplained > 0:
        reasons.append(["reason not released", total(results, unexplained, about="~")])
    if reasons:
        yield tag("h3", "Exclusions")
        yield from table(["Reason", "Rows of the subject table"], reasons)
    elif not is_rounded:
        yield tag("p", "Nobody was excluded at these sites.")
