"""The page of one study, and that of a comparison."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain

from federated import __version__
from federated.report import figures, verdict
from federated.report.comparison.table import (
    KEY,
    hardest_baseline,
    headline_of,
    labelled,
    notes,
    rows,
    sections,
)
from federated.report.model import model_report, report_of
from federated.report.page.checklist import checklist_section
from federated.report.page.gallery import Gallery
from federated.report.page.markup import RESTRICTION, Content, aside, bullets, document, table, tag
from federated.report.page.methods import methods_section
from federated.report.page.releases import release_section
from federated.report.page.sections import cards, cohort_section, score_section, within_site
from federated.report.wording import (
    bracketed,
    cohort_line,
    counted,
    hyperparameter_values,
    outcome_name,
    predictors_name,
)
from federated.results.comparison import finished, model_file
from federated.results.fields import Comparison, Results, Stored, is_restricted, scored_parts

FOOTER = f"Drawn by federated {__version__}, a research tool and not a medical device."
_ANSWERS = {
    verdict.YES: "Yes",
    verdict.MIXED: "Yes by one test, but not by another",
    verdict.UNCLEAR: "Not clearly",
    verdict.NO: "No",
    verdict.UNTESTED: "Not tested",
}


def study_page(results: Stored, gallery: Gallery) -> bytes:
    report = report_of(results)
    parts = {**report.sections(gallery), "What left each site": release_section(results, [results])}
    for last in ("Methods", "Checklist"):
        if last in parts:
            parts[last] = parts.pop(last)
    footer = f"Model {results['model']['id']}, named for when its study began (UTC). {FOOTER}"
    return document(
        report.title, report.subtitle, parts, footer, restriction=RESTRICTION * is_restricted(results)
    )


def featured(comparison: Comparison) -> Results:
    """The one model that is shown in full: of those that have edges to show, the best in cross-validation."""

    def merit(results: Results) -> tuple[bool, float]:
        return "sparsity" in results["model"], headline_of(results, results["estimate"])

    return max(finished(comparison).values(), key=merit)


def comparison_page(comparison: Comparison, gallery: Gallery) -> bytes:
    models, shown = finished(comparison), featured(comparison)
    report = model_report(shown)
    which = f"Of one model: {report.name}"
    if shown["estimate"] and sum("sparsity" in results["model"] for results in models.values()) > 1:
        which += ", the linear model that cross-validates best"
    reused = [entry["results"] for entry in comparison["models"] if entry["reused"] and entry["results"]]
    parts = {
        "Verdict": _verdict(comparison, models, gallery),
        "Models": _models(comparison, models, gallery),
        **{heading: chain([aside(f"{which}.")], own) for heading, own in report.own_sections().items()},
        "Cohort": cohort_section(shown),
        "Scores": chain([aside(f"{which}.")], score_section(shown, gallery)),
        "Fitting": chain([aside(f"{which}.")], report.fitting(gallery)),
        "Selected features": chain([aside(f"{which}.")], report.features(gallery)),
        "What left each site": release_section(comparison, list(models.values()), reused),
        "Methods": methods_section(comparison, list(models.values()), shown, gallery),
        "Checklist": checklist_section(shown),
    }
    title = shown.get("names", {}).get("title") or (
        f"Predicting {outcome_name(shown)} from {predictors_name(shown)}: a comparison of "
        f"{counted(len(models), 'model')}"
    )
    return document(
        title, cohort_line(shown), parts, FOOTER, restriction=RESTRICTION * is_restricted(comparison)
    )


def _verdict(comparison: Comparison, models: dict[str, Results], gallery: Gallery) -> Content:
    finders = verdict.site_finding, verdict.covariate_finding
    # Each model has its own baseline on the covariates, but all are judged by the one in the table.
    hardest = hardest_baseline(comparison)
    judged = {
        label: results | {"confounds": hardest and hardest["confounds"]}
        for label, results in labelled(comparison).items()
    }
    yield from cards(_over_models(find, judged) for find in finders)
    for name, results in models.items():
        yield from (tag("p", f"{name}: {problem}", "warning") for problem in model_report(results).problems())
    first = next(iter(models.values()))
    where = "in cross-validation" if first["estimate"] else "on the held-out set"
    yield from gallery.show(
        figures.plot_models, comparison, f"Each model's score {where}. {KEY} {within_site(first)}"
    )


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
    apart = {
        name: found[-1] for name, each in labelled(comparison).items() if (found := verdict.assessments(each))
    }
    if lines_apart := [[name, bracketed(each.headline)] for name, each in apart.items() if each.is_apart]:
        yield tag("h3", "Held-out sites")
        yield from table(["Model", next(iter(apart.values())).outcome.scores[0].heading], lines_apart)
    yield from bullets(notes(comparison, lambda row: row.label))
    caption = "Within-site ROC curves. Those of cross-validation are at each model's chosen hyperparameters."
    if any("within_site_roc" in each for found in models.values() for each in scored_parts(found).values()):
        yield from gallery.show(figures.plot_models_roc, comparison, caption)
    what = "support matrix" if is_restricted(comparison) else "selection by pair of networks,"
    caption = f"Each model's {what} and the share of edges that any site selects, grouped as below."
    caption += " A star marks a dense model, of which only the largest edges are drawn."
    if "blocks" not in next(iter(models.values())):  # whose edges are on several atlases
        yield from gallery.show(figures.plot_models_support, comparison, caption)
    yield tag("h3", "What each model is")
    labels = {row.name: row.label for row in rows(comparison)}
    listing = [
        [labels[name], model_report(results).name, hyperparameter_values(results["model"]), model_file(name)]
        for name, results in models.items()
    ]
    yield from table(["Model", "In full", "Chosen hyperparameters", "File"], listing, text=range(4))
    yield aside("“federated report” with one of these files writes that model's own page.")
