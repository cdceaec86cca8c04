"""The scores beyond the headline: the confusion matrix and its rates, calibration, and subgroups."""

from collections.abc import Callable, Iterator

from federated.outcomes import outcome_of
from federated.report import figures
from federated.report.page.gallery import Gallery
from federated.report.page.markup import Content, aside, table, tag
from federated.report.tables import is_corrected
from federated.report.wording import bracketed, class_headings, total
from federated.results.fields import Part, Performance, Results, min_count, scored_parts
from federated.validation.sharing import rounded

_WHERE = {"cross_validation": "Cross-validation", "held_out": "Held out", "leave_site_out": "Left-out sites"}
_CORRECTED = (
    "In cross-validation each subject is predicted by hyperparameters that were chosen without them, so "
    "these figures are corrected for the choice."
)
Tested = tuple[Results, Part, Performance]


def ways_of_testing(results: Results) -> dict[str, Tested]:
    found = {_WHERE[part]: (results, part, each) for part, each in results.get("performance", {}).items()}
    if (apart := results.get("held_out_sites")) and (each := apart.get("performance", {}).get("held_out")):
        found["Held-out sites"] = apart, "held_out", each
    return found


def performance_section(results: Results, gallery: Gallery) -> Content:
    ways = ways_of_testing(results)
    if with_rates := {name: tested for name, tested in ways.items() if tested[2].get("rates")}:
        yield tag("h3", "Sensitivity, specificity and predictive values")
        yield from _rates(with_rates)
        yield aside(
            "Brackets hold 95% intervals. Predictive values hold only where cases are as common as here. "
            + _CORRECTED * is_corrected(results)
        )
        if matrices := [each for name, tested in with_rates.items() for each in _confusion(name, *tested)]:
            yield from (tag("h3", "Confusion matrix"), *matrices)
        yield from _calibration(results, with_rates, gallery)
    yield from _subgroups(results, ways)


def _rates(ways: dict[str, Tested]) -> Content:
    columns = [found["rates"] for _, _, found in ways.values()]
    rows = [
        [key.replace("_", " ").capitalize(), *(bracketed(each[key]) for each in columns)]
        for key in columns[0]
    ]
    yield from table(["", *ways], rows, sorts=False)


def _confusion(name: str, results: Results, part: Part, found: Performance) -> Content:
    """From the rates and the classes' sizes, so that it is as coarse as they are."""
    sizes, classes = outcome_of(results).class_sizes(scored_parts(results)[part]), class_headings(results)
    rates = [found["rates"][key]["value"] for key in ("sensitivity", "specificity")]
    if None in rates:
        return
    right = [round((rate or 0) * size) for rate, size in zip(rates, sizes, strict=True)]
    right = [rounded(n, min_count(results)) for n in right] if part in results.get("rounded", ()) else right
    counts = [[right[0], sizes[0] - right[0], sizes[0]], [sizes[1] - right[1], right[1], sizes[1]]]
    rows = [
        [own, *(total(results, n, part, "~") for n in row)] for own, row in zip(classes, counts, strict=True)
    ]
    yield from table([name, "Called a case", "Called a control", "All"], rows)


def _calibration(results: Results, ways: dict[str, Tested], gallery: Gallery) -> Content:
    yield tag("h3", "Calibration")
    caption = (
        "Calibration. Each point is a bin of subjects, with the 95% interval of its share of cases, and a "
        "calibrated model follows the dashed line."
    )
    model = results["model"]
    if "loss" in model and results["search"]:
        caption += (
            " One slope was fitted to the cross-validated decisions, so there the plot tests only the shape."
        )
        if not model.get("calibrated"):
            caption += " With this loss, the saved model gives decisions and not these probabilities."
    yield from gallery.show(figures.plot_calibration, results, caption)
    rows = [
        [name, bracketed(each["brier"]), f"{each['brier_of_sites']:.3f}"]
        for name, (_, _, found) in ways.items()
        if (each := found.get("calibration"))
    ]
    if rows:
        yield from table(["", "Brier score", "Knowing only the site"], rows, sorts=False)
        yield aside("The Brier score is the mean squared error of the probabilities, so less is better.")


def _subgroups(results: Results, ways: dict[str, Tested]) -> Content:
    if not ways:
        return
    yield tag("h3", "By sex and age")
    shown = {name: groups for name, (_, _, found) in ways.items() if (groups := found.get("subgroups"))}
    about = "~" * ("rounded" in results)  # as only protected results say
    for name, groups in shown.items():
        columns: dict[str, tuple[str, Callable]] = {  # type: ignore[type-arg]
            "subjects": ("n", lambda count: f"{about}{count:,}"),
            "cases": ("Cases", lambda count: f"{about}{count:,}"),
            "score": (outcome_of(results).scores[0].short, bracketed),
            "sensitivity": ("Sensitivity", bracketed),
            "specificity": ("Specificity", bracketed),
        }
        columns = {key: column for key, column in columns.items() if key in groups[0]}
        rows = [[each["name"], *(text(each[key]) for key, (_, text) in columns.items())] for each in groups]  # type: ignore[literal-required]
        yield from table([name, *(heading for heading, _ in columns.values())], rows, sorts=False)
    yield aside(
        "Subjects are compared within their site and subgroup. Bands of age are joined until each is large "
        "enough." + " A subgroup with a small class is not shown." * bool(about)
        if shown
        else "There are no scores by subgroup. They need covariates named sex and age, and two subgroups of "
        "20 subjects."
    )


def performance_methods(results: Results) -> Iterator[str]:
    found = [each for _, _, each in ways_of_testing(results).values()]
    if any("rates" in each for each in found):
        yield "We report sensitivity, specificity and predictive values, with Wilson's intervals."
    if any("calibration" in each for each in found):
        yield "Calibration was assessed by the Brier score, and in up to ten bins of predicted probability."
    if any(each.get("subgroups") for each in found):
        yield "To examine fairness, we scored subgroups by sex or age. The model was not changed for it."
    if found and is_corrected(results):
        yield "For these, each subject was predicted by the winner of a resample that left them out."
    if any("with_covariates" in each for each in found):
        yield (
            "To test whether imaging adds to the covariates, the two models' decisions were combined by "
            "least squares, with weights from the other folds, and compared with the covariates alone."
        )
    if len(results["sites"]) > 2 and scored_parts(results):
        yield f"We compared the sites by their intervals{' and by I²' * bool(outcome_of(results).chance)}."
