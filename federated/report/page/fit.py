"""The page of one model."""

from federated import __version__
from federated.analyses import analysis_of
from federated.report.page.cohort import cohort_section
from federated.report.page.edges import edge_section
from federated.report.page.fitting import fitting_section
from federated.report.page.gallery import Gallery
from federated.report.page.markup import aside, document
from federated.report.page.methods import methods_section
from federated.report.page.releases import release_section
from federated.report.page.scores import score_section, verdict_section
from federated.report.wording import Results, cohort_line, counted, model_name
from federated.results.sharing import is_restricted

FOOTER = f"Drawn by federated {__version__}, a research tool and not a medical device."


def analysis_page(results: Results, gallery: Gallery) -> bytes:
    analysis = analysis_of(results)
    result = analysis.result_in(results)
    withheld = {"Results": iter([aside("The results are restricted. They are in restricted/report.html.")])}
    sections = withheld if result is None else analysis.report(result, gallery)
    source = f", from {results['package']}" if results["package"] else ""
    return document(
        analysis.title,
        f"{counted(len(results['sites']), 'site')}. Analysis {results['analysis']}{source}.",
        {**sections, "What left each site": release_section(results, [results])},
        f"Study {results['model']['id']}, named for when it began (UTC). {FOOTER}",
        is_restricted=is_restricted(results),
    )


def fit_page(results: Results, gallery: Gallery) -> bytes:
    sections = {
        "Verdict": verdict_section(results, gallery),
        "Cohort": cohort_section(results),
        "Scores": score_section(results, gallery),
        "Fitting": fitting_section(results, gallery),
        "Selected features": edge_section(results, gallery),
        "What left each site": release_section(results, [results]),
        "Methods": methods_section(results, [results], results, gallery),
    }
    footer = f"Model {results['model']['id']}, named for when its study began (UTC). {FOOTER}"
    return document(
        model_name(results), cohort_line(results), sections, footer, is_restricted=is_restricted(results)
    )
