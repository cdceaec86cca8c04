"""The page of a comparison."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain

from federated.report import figures, verdict
from federated.report.comparison.table import COVARIATES, KEY, notes, rows, sections
from federated.report.figures.comparison import labelled, whole_results
from federated.report.page.cohort import cohort_section
from federated.report.page.edges import edge_section
from federated.report.page.fit import FOOTER
from federated.report.page.fitting import fitting_section
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, bullets, document, table, tag
from federated.report.page.methods import methods_section
from federated.report.page.releases import release_section
from federated.report.page.scores import WITHIN_SITE, cards, score_section
from federated.report.wording import Results, cohort_line, counted, is_gp, model_name, strengths
from federated.results.comparison import Comparison, model_file
from federated.results.sharing import is_restricted
from federated.study.convergence import convergence_problems

_ANSWERS = {
    verdict.YES: "Yes",
    verdict.MIXED: "Yes by one test, but not by another",
    verdict.UNCLEAR: "Not clearly",
    verdict.NO: "No",
    verdict.UNTESTED: "Not tested",
}


def featured(comparison: Comparison) -> Results:
    """The one model that is shown in full: the linear one that cross-validates best, since it has edges."""

    def merit(results: Results) -> tuple[bool, float]:
        return not is_gp(results), (
            results["estimate"] and results["estimate"]["within_site_auc"]["value"]
        ) or 0

    return max(whole_results(comparison).values(), key=merit)


def comparison_page(comparison: Comparison, gallery: Gallery) -> bytes:
    models, shown = whole_results(comparison), featured(comparison)
    which = f"Of one model: {model_name(shown)}"
    if shown["estimate"] and sum(not is_gp(results) for results in models.values()) > 1:
        which += ", the linear model that cross-validates best"
    reused = [entry["results"] for entry in comparison["models"] if entry["reused"]]
    parts = {
        "Verdict": _verdict(comparison, models, gallery),
        "Models": _models(comparison, models, gallery),
        "Cohort": cohort_section(shown),
        "Scores": chain([aside(f"{which}.")], score_section(shown, gallery)),
        "Fitting": chain([aside(f"{which}.")], fitting_section(shown, gallery)),
        "Selected features": chain([aside(f"{which}.")], edge_section(shown, gallery)),
        "What left each site": release_section(comparison, list(models.values()), reused),
        "Methods": methods_section(comparison, list(models.values()), shown, gallery),
    }
    title = f"A comparison of {counted(len(models), 'model')}"
    return document(title, cohort_line(shown), parts, FOOTER, is_restricted=is_restricted(comparison))


def _verdict(comparison: Comparison, models: dict[str, Results], gallery: Gallery) -> Content:
    finders = verdict.site_finding, verdict.covariate_finding
    baseline = _table_baseline(comparison)
    judged = {label: results | baseline for label, results in labelled(comparison).items()}
    yield from cards(_over_models(find, judged) for find in finders)
    for name, results in models.items():
        yield from (tag("p", f"{name}: {problem}", "warning") for problem in convergence_problems(results))
    where = "in cross-validation" if next(iter(models.values()))["estimate"] else "on the held-out set"
    yield from gallery.show(
        figures.plot_models, comparison, f"Each model's score {where}. {KEY} {WITHIN_SITE}"
    )


def _table_baseline(comparison: Comparison) -> Results:
    """Each model has its own baseline on the covariates, but all are judged by the one that is shown."""
    for row in rows(comparison):
        if row.name == COVARIATES:
            parts = {"estimate": row.cross_validation, "held_out": row.held_out}
            return {"confounds": {k: v and {"within_site_auc": v.auc._asdict()} for k, v in parts.items()}}
    return {}


def _over_models(find: Callable[[Results], verdict.Finding], models: dict[str, Results]) -> verdict.Finding:
    findings, labels = {label: find(results) for label, results in models.items()}, defaultdict(list)
    for label, finding in findings.items():
        labels[finding.answer].append(label)
    first = next(iter(findings.values()))
    question = first.question.replace("Is it", "Are they" if len(findings) > 1 else "Is it", 1)
    if len(findings) == 1 or set(labels) == {verdict.UNTESTED}:
        return first._replace(question=question)
    reasons = [
        f"{meaning}: {', '.join(labels[each])}." for each, meaning in _ANSWERS.items() if each in labels
    ]
    reasons.append(f"Each is judged alone, with no correction for trying {len(findings)}.")
    yes = len(labels.get(verdict.YES, ()))
    answer = first.answer if len(labels) == 1 else f"{yes} of {len(findings)} are" if yes else verdict.UNCLEAR
    return verdict.Finding(question, answer, reasons)


def _models(comparison: Comparison, models: dict[str, Results], gallery: Gallery) -> Content:
    for title, headings, lines in sections(comparison):
        yield tag("h3", title)
        cells = [[row.label, *(cells or ["-"] * len(headings))] for row, cells in lines]
        yield from table(["Model", *headings], cells)
    yield from bullets(notes(comparison, lambda row: row.label))
    caption = "Within-site ROC curves. Those of cross-validation are at each model's chosen strengths."
    yield from gallery.show(figures.plot_models_roc, comparison, caption)
    what = "support matrix" if is_restricted(comparison) else "selection by pair of networks,"
    caption = f"Each model's {what} and the share of edges that any site selects, grouped as below."
    caption += " A star marks a dense model, of which only the largest edges are drawn."
    yield from gallery.show(figures.plot_models_support, comparison, caption)
    yield tag("h3", "What each model is")
    labels = {row.name: row.label for row in rows(comparison)}
    listing = [
        [labels[name], model_name(results), strengths(results["model"]), model_file(name)]
        for name, results in models.items()
    ]
    yield from table(["Model", "In full", "Chosen strengths", "File"], listing, text=range(4))
    yield aside("“federated report” with one of these files writes that model's own page.")
