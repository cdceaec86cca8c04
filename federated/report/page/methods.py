"""Methods that can be pasted into a paper."""

from collections.abc import Iterator

from federated.analyses.linear.objective.losses import LOSSES
from federated.features.logarithm import LEAST_SHRINKAGE, MOST_SHRINKAGE, SHRINKAGE_PER_REGION
from federated.outcomes import TwoClasses, outcome_of
from federated.report.model import model_report
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, tag
from federated.report.page.participants import eligibility, missing_values, preparation
from federated.report.page.performance import performance_methods
from federated.report.tables import is_corrected
from federated.report.wording import class_counts, class_line, counted, listed, total
from federated.results.fields import Record, Results, of_block
from federated.results.support import study_regions
from federated.validation.coordinator.scores import RESAMPLES

_SOURCES = {
    "tangent": "Varoquaux G, Baronnet F, Kleinschmidt A, Fillard P, Thirion B. Detection of brain "
    "functional-connectivity difference in post-stroke patients using group-level covariance modeling. "
    "MICCAI, 2010.",
    "combat": "Johnson WE, Li C, Rabinovic A. Adjusting batch effects in microarray expression data using "
    "empirical Bayes methods. Biostatistics 8, 118–127, 2007.",
    "bootstrap": "Tsamardinos I, Greasidou E, Borboudakis G. Bootstrapping the out-of-sample predictions for "
    "efficient and accurate cross-validation. Machine Learning 107, 1895–1922, 2018.",
    "nilearn": "Abraham A, et al. Machine learning for neuroimaging with scikit-learn. Frontiers in "
    "Neuroinformatics 8, 14, 2014.",
}
_STEPS = {
    "tangent": "projected to the tangent space",
    "remove_covariates": "freed of the covariates by regression",
    "combat": "harmonised with ComBat",
    "standardize": "standardised",
}
_MEASURES = {
    "correlation": "Pearson correlations",
    "shrunk_correlation": "shrunk correlations",
    "fisher_z": "Fisher-transformed correlations",
    "partial_correlation": "partial correlations",
    "logarithm": "entries of the matrix logarithm of the correlations",
    "matrix": "connection weights",
    "log_matrix": "log-transformed connection weights",
}


class Citations:
    """Numbers the sources in the order in which they are cited."""

    def __init__(self) -> None:
        self.cited: dict[str, int] = {}

    def __call__(self, source: str) -> str:
        return f" [{self.cited.setdefault(source, len(self.cited) + 1)}]"


def methods_section(run: Record, models: list[Results], chosen: Results, gallery: Gallery) -> Content:
    """Describes `chosen`, one of `models`."""
    cite = Citations()
    paragraphs = {
        "Participants": [*_participants(chosen), *eligibility(chosen)],
        "Predictors": [*_predictors(chosen, cite), *missing_values(chosen)],
        "Model": [*_comparison(models, chosen, cite), *model_report(chosen).methods(cite), *_use(chosen)],
        "Validation": [*_scoring(chosen, cite), *performance_methods(chosen)],
        "Software": list(_software(run, chosen)),
    }
    if any(name.endswith("brain") for name in gallery.figures):
        paragraphs["Software"].append(f"The glass brain is nilearn's{cite(_SOURCES['nilearn'])}.")
    for heading, sentences in paragraphs.items():
        yield from (tag("h3", heading), tag("p", " ".join(sentences))) if sentences else ()
    yield tag("ol", (tag("li", source) for source in cite.cited))


def _features(results: Results) -> str:
    cohort, regions = results["cohort"], study_regions(results)
    what = counted(cohort["features"], "feature")
    if regions:
        measure = _MEASURES.get(cohort.get("measure", ""), "connections")
        what = f"the {cohort['features']:,} {measure} between {len(regions):,} regions"
        what += f" of {atlas}" if (atlas := results.get("names", {}).get("atlas")) else ""
    return what


def _participants(results: Results) -> Iterator[str]:
    cohort, what = results["cohort"], _features(results)
    classes = listed(class_counts(results))
    did = (
        f"classified {classes}"
        if classes
        else f"predicted a number for {total(results, cohort['subjects'])} subjects"
    )
    yield f"We {did} at {counted(cohort['sites'], 'site')} from {what}."
    if cohort.get("classes"):
        yield class_line(results)
    if cohort["excluded"]:
        yield f"At those sites, we left out {total(results, cohort['excluded'])} of the subject table's rows."
    if apart := results.get("held_out_sites"):
        subjects, sites = (
            total(apart, apart["cohort"]["subjects"]),
            counted(len(apart["sites"]), "other site"),
        )
        yield f"{subjects.capitalize()} subjects at {sites} were held out, and tested the mean model."


def _use(results: Results) -> Iterator[str]:
    model = results["model"]
    if outcome_of(results).name == TwoClasses.name:
        gives = "a probability and " * ("loss" not in model or LOSSES[model["loss"]].gives_probabilities)
        yield f"The model gives {gives}a decision, which calls a case above 0. No class was resampled."
    yield (
        "The model was not updated after validation. It is stored in files at the sites. The command "
        "“federated predict” applies it to new subjects after the same preparation, and leaves out any "
        "whose data are unusable."
    )


def _predictors(results: Results, cite: Citations) -> Iterator[str]:
    cohort = results["cohort"]
    yield f"All {cohort['features']:,} features were candidates, and none was selected before training."
    yield from preparation(results)
    yield from _steps(results, cite)
    for block in results.get("blocks", ()):
        yield f"Block {block['name']} had {_features(of_block(results, block))}."
        yield from _steps(of_block(results, block), cite)


def _steps(results: Results, cite: Citations) -> Iterator[str]:
    if results["cohort"].get("measure") == "logarithm":
        yield (
            f"Each matrix was first moved towards the identity by {SHRINKAGE_PER_REGION:.1%} for each region "
            f"(at least {LEAST_SHRINKAGE:.0%} and at most {MOST_SHRINKAGE:.0%}), and each scan's entries "
            "were scaled to nearly the same length."
        )
    used = results["model"].get("features", ())
    if "tangent" in used:
        yield (
            "Matrices were made positive definite by shrinkage, with Ledoit and Wolf's estimate where there "
            "were time series."
        )
    if shrinkage := results["model"].get("shrinkage"):
        yield f"Each correlation matrix was moved a further {shrinkage:.0%} of the way to the identity."
    if steps := [
        text + (cite(_SOURCES[step]) if step in _SOURCES else "")
        for step, text in _STEPS.items()
        if step in used
    ]:
        yield f"Features were {listed(steps)}, by statistics of the training subjects alone."


def _comparison(models: list[Results], chosen: Results, cite: Citations) -> Iterator[str]:
    if len(models) > 1:
        families = {report.family: report.reference for report in map(model_report, models)}
        yield (
            f"We compared {len(models)} models on the same subjects and folds: "
            f"{listed([family + cite(reference) for family, reference in families.items()])}. "
            f"What follows is of one: {model_report(chosen).name}."
        )


def _scoring(results: Results, cite: Citations) -> Iterator[str]:
    if (estimate := results["estimate"]) and results["search"]:
        yield (
            f"We scored by {'nested ' * (estimate['method'] == 'nested')}{results['search']['folds']}-fold "
            f"cross-validation, stratified within each site, and {outcome_of(results).words.averaging}."
        )
        if estimate["method"] == "bias_corrected":
            source = cite(_SOURCES["bootstrap"])
            yield f"A bootstrap corrected the estimate for the choice of settings{source}."
    if (held_out := results["held_out"]) and held_out["subjects"]:
        subjects = total(results, held_out["subjects"], "held_out")
        yield f"The final model was tested once on {subjects} held-out subjects."
    if results.get("leave_site_out"):
        yield "Each site was also predicted by the mean model of the others."
    if estimate or held_out or results.get("leave_site_out"):
        yield from _intervals(results, cite)
    if confounds := results.get("confounds"):
        names = listed(results["cohort"].get("covariates", ())) or counted(
            confounds["covariates"], "covariate"
        )
        yield f"{model_report(results).baseline} on {names} alone was scored in the same way."
        if results.get("interval_method"):
            headline = outcome_of(results).scores[0]
            yield f"The interval of the difference in {headline.short} was paired by subject."
    if test := results.get("permutation_test"):
        shuffles = counted(test["permutations"], "shuffle")
        yield f"The whole search was repeated for {shuffles} of the labels within sites."
    if (refitted := results.get("selection_frequency")) and refitted["counts"]:
        yield f"Selections were counted over {counted(refitted['refits'], 'refit')} to random halves."


def _intervals(results: Results, cite: Citations) -> Iterator[str]:
    if not results.get("interval_method"):  # as stored in format 1
        if results["estimate"]:
            yield (
                f"Cross-validated intervals are the central 95% of the scores on the subjects whom each of "
                f"{RESAMPLES:,} bootstrap resamples within sites left out."
            )
        if results["held_out"] or results.get("leave_site_out"):
            yield f"Intervals of test sets are the central 95% of {RESAMPLES:,} resamples within sites."
        return
    words = outcome_of(results).words
    yield words.intervals.format(words.source and cite(words.source))
    if results["estimate"] or results.get("leave_site_out"):
        yield "Where scored subjects also trained other fits, the variance was raised for their shared error."
    if results["estimate"]:
        yield "The upper ends of cross-validated intervals allow for the final model's larger training set."
    if is_corrected(results):
        yield "Those intervals were also lowered for the optimism that the bootstrap leaves."


def _software(run: Record, results: Results) -> Iterator[str]:
    libraries = [f"{name} {version}" for name, version in results.get("libraries", {}).items()]
    others = f"with {listed(libraries)}" if libraries else "whose libraries' versions were not stored"
    yield f"The software was federated {run['version']}, {others}, on its {run['engine']} engine."
    if run["seed"] is None:
        yield "Each site drew its folds and resamples from a secret of its own, so there is no seed."
    else:
        yield f"All sites ran on one machine, and drew folds and resamples from the seed {run['seed']}."
