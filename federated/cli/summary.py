"""A study's results in the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from federated.cli.gp_summary import hyperparameter_lines
from federated.coordinator.grids import STRENGTHS
from federated.report import notes, tables, verdict
from federated.report.wording import (
    INFERENCES,
    Results,
    cohort_line,
    is_gp,
    number,
    scored_parts,
    strength,
    with_interval,
)
from federated.text import printable


def print_summary(results: Results) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print()
    for line in (*_study(results), "", *_headline(results)):
        console.print(line)
    for part in scored_parts(results):
        console.print(f"\n{tables.score_title(results, part)}")
        console.print(_table(results, part))
        console.print(tables.calls_line(results[part]))
        console.print(tables.mixed_line(results[part]))
    console.print()
    for kind in (notes.exclusion_notes, notes.cohort_notes, notes.model_notes, notes.score_notes):
        for note in kind(results):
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
    if model["features"]:
        yield f"Learnt inside each fold: {', '.join(model['features'])}."
    if is_gp(results):
        yield f"Model: a Gaussian process at each site, by {INFERENCES[model['inference']]}. They share:"
        yield from hyperparameter_lines(model["hyperparameters"], model["on_bounds"])
        return
    options = [f"{name} {strength(model[name], plain=True)}" for name in STRENGTHS if name in model]
    options += [f"{model['loss']} loss"] * (model["loss"] != "hinge")
    options += ["balanced"] * bool(model["class_weight"])
    yield f"Model: {model['coupling']} {model['penalty']}, {', '.join(options)}."
    yield (
        f"It selects {len(model['selected']):,} of {results['cohort']['features']:,} features "
        f"({model['sparsity']:.2%} of all weights)."
    )


def _headline(results: Results) -> Iterator[Text | str]:
    scores = verdict.assessments(results)
    for scored in scores:
        is_folds = scored.part == "cross_validation"
        name = "Within-site AUC" if is_folds else scored.where
        value = "" if scored.beats_chance is None else f" {with_interval(scored.auc)}"
        yield Text(f"{name}{value}: {verdict.against_chance(scored)}.", style="bold")
        yield f"  Accuracy {with_interval(scored.accuracy)}; site majority gives {number(scored.majority)}."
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
    table.add_column("Site", overflow="fold")
    for heading in tables.score_headings(part):
        table.add_column(heading, justify="right", no_wrap=True)
    for site in results["sites"]:
        table.add_row(Text(printable(site["name"])), *tables.score_cells(site[part]))
    table.add_row("All sites", *tables.score_cells(results[part]), style="bold")
    return table
