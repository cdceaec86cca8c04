"""A study's results in the terminal."""

from collections.abc import Iterator

from rich.text import Text

from federated.cli.progress import plain_console, print_table
from federated.cli.text import say_all
from federated.report import notes, tables, verdict
from federated.report.model import ModelReport, report_of
from federated.report.wording import (
    cohort_line,
    membership_lines,
    second_score,
    second_with_interval,
    with_interval,
)
from federated.results.fields import Part, Results, Stored, scored_parts
from federated.results.sharing import shareable
from federated.text import printable


def print_summary(whole: Stored) -> None:
    """Terminals are logged and pasted, so the figures are the shareable ones."""
    results = shareable(whole)
    console = plain_console()
    console.print()
    if not isinstance(report := report_of(results), ModelReport):
        say_all(report.summary())
        return
    for line in (*_study(results), *report.summary(), "", *_headline(results)):
        console.print(printable(line) if isinstance(line, str) else line)
    for part in scored_parts(results):
        _print_scores(results, part, tables.score_title(results, part))
    if (apart := results.get("held_out_sites")) and scored_parts(apart):
        _print_scores(apart, "held_out", "Held-out sites, predicted by the mean model")
    console.print()
    # Whoever runs a study must hear of all who are left out, and of a site with one class, if not its name.
    about_cohort = *notes.exclusion_notes(whole), *notes.cohort_notes(whole | {"sites": results["sites"]})
    for note in (*about_cohort, *report.notes(), *notes.score_notes(results)):
        console.print(f"Note: {printable(note)}")
    for problem in verdict.cautions(results):
        console.print(f"Warning: {problem}", style="bold yellow")
    for line in membership_lines([results]):
        console.print(line)
    traffic = results["traffic"]
    console.print(
        f"Took {sum(results['seconds'].values()):,.1f} s on the {results['engine']} engine: "
        f"{traffic['rounds']:,} rounds, {traffic['bytes_up'] / 1e6:,.1f} MB up, "
        f"{traffic['bytes_down'] / 1e6:,.1f} MB down."
    )


def print_predicted(results: Results, *, may_have_trained: bool) -> None:
    """The scores of `federated predict`, for whoever holds the subjects."""
    (scored,), found = verdict.assessments(results), results["performance"]["held_out"]
    who = (
        "(too good if any trained the model, which is not known)" if may_have_trained else "and did not train"
    )
    _print_scores(results, "held_out", f"Scores of the subjects who have an outcome {who}")
    figures = {
        scored.outcome.scores[0].heading: scored.headline,
        scored.outcome.scores[1].heading: scored.second,
    }
    figures |= {key.replace("_", " ").capitalize(): rate for key, rate in found.get("rates", {}).items()}
    figures |= {"Brier score": found["calibration"]["brier"]} if "calibration" in found else {}
    say_all(f"{name} {with_interval(each)}." for name, each in figures.items() if each["value"] is not None)


def _print_scores(results: Results, part: Part, title: str) -> None:
    console = plain_console()
    console.print(f"\n{title}")
    print_table(*tables.score_table(results, part))
    if "confusion" in scored_parts(results)[part]:
        console.print()
        print_table(*tables.class_table(results, part))
    for line in tables.lines_beneath(results, part):
        console.print(line)


def _study(results: Results) -> Iterator[str]:
    model = results["model"]
    yield cohort_line(results)
    if "rescale" in model["features"]:
        yield "The features are in mixed units, so each was divided by its standard deviation within sites."
    if learnt := [step for step in model["features"] if step != "rescale"]:
        yield f"Learnt inside each fold: {', '.join(learnt)}."


def _headline(results: Results) -> Iterator[Text | str]:
    scores = verdict.assessments(results)
    for scored in scores:
        (headline, second, *_), guess = scored.outcome.scores, scored.outcome.words.guess
        is_folds = scored.part == "cross_validation"
        name = headline.heading if is_folds else scored.where
        value = "" if scored.beats_chance is None else f" {with_interval(scored.headline)}"
        yield Text(f"{name}{value}: {verdict.against_chance(scored)}.", style="bold")
        own = results["held_out_sites"] if scored.is_apart else results
        value, guessed = (
            second_with_interval(own, scored.second, scored.part),
            second_score(own, scored.guessed, scored.part),
        )
        yield f"  {second.heading} {value}; site {guess} gives {guessed}."
        if is_folds:
            yield f"  Both are {verdict.estimate_method(results)}."
        yield from (f"  {line}" for line in tables.density_lines(scored.scores))
        if scored.beats_covariates is not None:
            yield f"  The {verdict.against_covariates(scored)}"
        if is_folds and (test := results["permutation_test"]):
            yield f"  {verdict.permutation_line(test)}"
    if not scores:
        yield verdict.NOT_SCORED
