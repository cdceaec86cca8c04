"""A study's results in the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from federated.analyses import analysis_of
from federated.cli.gp_summary import hyperparameter_lines
from federated.report import notes, tables, verdict
from federated.report.wording import (
    INFERENCES,
    Results,
    cohort_line,
    in_use,
    is_gp,
    n_selected,
    scored_parts,
    share,
    share_with_interval,
    strength,
    with_interval,
)
from federated.results.sharing import shareable
from federated.text import printable


def print_summary(whole: Results) -> None:
    """Terminals are logged and pasted, so the figures are the shareable ones."""
    results = shareable(whole)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print()
    if "analysis" in results:
        analysis = analysis_of(results)
        result = analysis.result_in(results)
        for text in (analysis.title, *(() if result is None else analysis.summary(result))):
            console.print(printable(text))
        return
    for line in (*_study(results), "", *_headline(results)):
        console.print(printable(line) if isinstance(line, str) else line)
    for part in scored_parts(results):
        console.print(f"\n{tables.score_title(results, part)}")
        console.print(_table(results, part))
        for line in tables.lines_beneath(results, part):
            console.print(line)
    console.print()
    # Whoever runs a study must hear of all who are left out, and of a site with one class, if not its name.
    about_cohort = *notes.exclusion_notes(whole), *notes.cohort_notes(whole | {"sites": results["sites"]})
    for note in (*about_cohort, *notes.model_notes(results), *notes.score_notes(results)):
        console.print(f"Note: {printable(note)}")
    for problem in verdict.cautions(results):
        console.print(f"Warning: {problem}", style="bold yellow")
    traffic = results["traffic"]
    console.print(
        f"Took {sum(results['seconds'].values()):,.1f} s on the {results['engine']} engine: "
        f"{traffic['rounds']:,} rounds, {traffic['bytes_up'] / 1e6:,.1f} MB up, "
        f"{traffic['bytes_down'] / 1e6:,.1f} MB down."
    )


def _study(results: Results) -> Iterator[str]:
    model = results["model"]
    yield cohort_line(results)
    if "rescale" in model["features"]:
        yield "The features are in mixed units, so each was divided by its standard deviation within sites."
    if learnt := [step for step in model["features"] if step != "rescale"]:
        yield f"Learnt inside each fold: {', '.join(learnt)}."
    if is_gp(results):
        yield f"Model: a Gaussian process at each site, by {INFERENCES[model['inference']]}. They share:"
        yield from hyperparameter_lines(model["hyperparameters"], model["on_bounds"])
        return
    options = [f"{name} {strength(model[name], plain=True)}" for name in in_use(model)]
    options += [f"{model['loss']} loss"] * (model["loss"] != "hinge")
    options += ["balanced"] * bool(model["class_weight"])
    yield f"Model: {model['coupling']} {model['penalty']}, {', '.join(options)}."
    if (count := n_selected(model)) == (n_features := results["cohort"]["features"]):
        yield f"It uses all {n_features:,} features."
    else:
        yield f"It selects {count:,} of {n_features:,} features ({model['sparsity']:.2%} of all weights)."


def _headline(results: Results) -> Iterator[Text | str]:
    scores = verdict.assessments(results)
    for scored in scores:
        is_folds = scored.part == "cross_validation"
        name = "Within-site AUC" if is_folds else scored.where
        value = "" if scored.beats_chance is None else f" {with_interval(scored.auc)}"
        yield Text(f"{name}{value}: {verdict.against_chance(scored)}.", style="bold")
        accuracy = share_with_interval(results, scored.accuracy, scored.part)
        yield f"  Accuracy {accuracy}; site majority gives {share(results, scored.majority, scored.part)}."
        if is_folds:
            yield f"  Both are {verdict.estimate_method(results)}."
        yield from (f"  {line}" for line in tables.density_lines(results[scored.part]))
        if scored.beats_covariates is not None:
            yield f"  The {verdict.against_covariates(scored)}"
        if is_folds and (test := results["permutation_test"]):
            yield f"  {verdict.permutation_line(test)}"
    if not scores:
        yield verdict.NOT_SCORED


def _table(results: Results, part: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    (first, *headings), rows, overall = tables.score_table(results, part)
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for name, *cells in rows:
        table.add_row(Text(printable(name)), *cells)
    table.add_row(*overall, style="bold")
    return table
