"""Scores as points on a scale: the estimates, each site's, and those of shuffled labels."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from federated.outcomes import Outcome, outcome_of
from federated.outcomes.outcome import Figures
from federated.report.figures.style import (
    BLUE,
    DARK,
    GREY,
    ORANGE,
    PALE,
    WIDTH,
    label,
    name_rows,
    panel,
    room_for,
    styled,
)
from federated.report.site_intervals import site_intervals
from federated.report.tables import short_title
from federated.report.verdict import NOT_SCORED, assessments
from federated.report.wording import number
from federated.results.fields import Estimate, Results, Scores, scored_parts, site_scores
from federated.results.support import Missing

_ROW = 0.24  # inches
_MARKS = {"cross_validation": ("o", BLUE), "held_out": ("s", "#2a9d8f"), "leave_site_out": ("D", "#8e5ea2")}


class Interval(NamedTuple):
    name: str
    estimate: Estimate
    colour: str


@styled()
def plot_estimates(results: Results) -> Figure:
    """The scores that the verdict rests on, with their 95% intervals."""
    rows = []
    for scored in assessments(results):
        if scored.beats_chance is not None:
            rows.append(Interval(scored.where, scored.headline, BLUE))
        if scored.covariates and scored.beats_covariates is not None:
            rows.append(Interval("covariates alone", scored.covariates, ORANGE))
    return plot_intervals(rows, outcome_of(results))


def plot_intervals(rows: Sequence[Interval], outcome: Outcome) -> Figure:
    headline, chance = outcome.scores[0], outcome.chance
    if not rows:
        raise Missing(
            f"The {headline.title} is not defined, since {outcome.words.undefined}, or none were scored."
        )
    names, height = [row.name for row in rows], 0.28 * len(rows) + 0.1
    left = room_for(names)
    figure = Figure(figsize=(left + 4.3, height + 0.8))  # narrow enough for a phone
    axes = panel(figure, left, 0.5, 2.6, height, xlabel=f"{headline.heading}, with its 95% interval")
    name_rows(axes, names)
    for place, (_, estimate, colour) in enumerate(rows):
        value, low, high = np.array([estimate["value"], estimate["low"], estimate["high"]], dtype=float)
        text = f"{number(value)} ({number(low)} to {number(high)})"
        value, low, high = np.maximum([value, low, high], 2 * chance - 1)  # where the axis ends
        axes.plot([low, high], [place, place], color=colour, linewidth=2, clip_on=False)
        axes.plot(value, place, "o", color=colour, clip_on=False)
        axes.text(1.03, place, text, va="center", transform=axes.get_yaxis_transform())
    lowest = min(chance - 0.1, min(row.estimate["low"] or 0 for row in rows) - 0.03)
    axes.set_xlim(max(2 * chance - 1, lowest), 1)
    _mark_chance(axes, chance)
    axes.text(
        chance,
        1 + 0.05 / height,
        "knowing only the site",
        color=GREY,
        ha="center",
        transform=axes.get_xaxis_transform(),
    )
    return figure


@styled()
def plot_sites(results: Results) -> Figure:
    """Each site's headline, and its second score beside that of knowing only the site."""
    parts, sites, outcome = scored_parts(results), results["sites"], outcome_of(results)
    (headline, second, *_), floor = outcome.scores, 2 * outcome.chance - 1
    if not parts:
        raise Missing(NOT_SCORED)
    own = {part: list(site_scores(results, part).values()) for part in parts}
    if all("withheld" in scores for part in parts for scores in own[part]):
        raise Missing("Every site's own scores are withheld.")
    names = [*(label(site["name"]) for site in sites), "All sites"]
    height, left = _ROW * len(names), room_for(names)
    figure, width = Figure(figsize=(WIDTH, height + 0.9)), (WIDTH - left - 0.7) / 2
    first = panel(figure, left, 0.5, width, height, xlabel=headline.short, xlim=(floor, 1))
    guess = outcome.words.guess
    than = (
        f"Share of the site {guess}'s error that is saved"
        if second.is_error
        else f"{second.heading}, less that of the site's {guess}"
    )
    gain = panel(figure, left + width + 0.5, 0.5, width, height, xlabel=than)
    reach = 0.1
    for offset, part in zip(0.2 * (np.arange(len(parts)) - (len(parts) - 1) / 2), parts, strict=True):
        firsts, gains = np.array(
            [_scores(outcome, each) for each in (*own[part], parts[part])], dtype=float
        ).T
        marker, colour = _MARKS[part]
        for axes, values in ((first, np.maximum(firsts, floor)), (gain, gains)):
            axes.plot(
                values, np.arange(len(names)) + offset, marker, color=colour, markersize=5, clip_on=False
            )
        intervals = site_intervals(results, part)
        ends = [
            (row + offset, e["low"], e["high"])
            for row, site in enumerate(sites)
            if (e := intervals.get(site["name"]))
        ]
        first.hlines(*np.array(ends, dtype=float).reshape(-1, 3).T, color=colour, linewidth=1, alpha=0.6)
        reach = np.nanmax(np.abs(gains), initial=reach)
    figure.legend(first.lines, [short_title(results, part) for part in parts], loc="upper center", ncols=3)
    for axes, labels in ((first, names), (gain, [""] * len(names))):
        name_rows(axes, labels)
        axes.hlines(range(len(names)), -2, 2, color=PALE, linewidth=0.5, zorder=0)
    for row, site in enumerate(zip(*own.values(), strict=True)):
        if all(scores.get(headline.key) is None for scores in site):
            why = "withheld" if all("withheld" in scores for scores in site) else f"no {headline.short}"
            first.text(floor + 0.02, row, why, color=GREY, va="center", bbox={"color": "white", "pad": 1})
    _mark_chance(first, outcome.chance)
    _mark_chance(gain, 0)
    gain.set_xlim(-1.1 * reach, 1.1 * reach)
    gain.locator_params("x", nbins=6)
    return figure


@styled()
def plot_permutations(results: Results) -> Figure:
    """The winner's headline among those of the winners under shuffled labels."""
    if not (test := results.get("permutation_test")):
        raise Missing("The study has no permutation test. Set permutations under [validation].")
    headline, chance = outcome_of(results).scores[0], outcome_of(results).chance
    figure, observed = Figure(figsize=(6, 2.3)), cast(Figures, test)[headline.key]
    axes = panel(
        figure, 0.7, 0.5, 4.6, 1.5, xlabel=f"{headline.heading} of the winning model", ylabel="Shuffles"
    )
    null = [value for value in test["null"] if value is not None]
    span = min(chance - 0.05, observed, *null) - 0.01, max(chance + 0.05, observed, *null) + 0.01
    axes.stairs(*np.histogram(null, 30, span), fill=True, color=GREY)
    axes.axvline(observed, color=BLUE, linewidth=2)
    text = f"real labels, p = {test['p']:.3g}"
    axes.text(observed, 1.04, text, color=BLUE, ha="center", transform=axes.get_xaxis_transform())
    axes.locator_params("y", integer=True, nbins=4)
    return figure


def _scores(outcome: Outcome, figures: Scores) -> tuple[float | None, float | None]:
    headline, second = outcome.scores[:2]
    own, guessed = figures.get(second.key), figures.get("baseline", {}).get(second.key)
    if own is None or guessed is None:
        return None, None
    if second.is_error:
        return figures[headline.key], max(1 - own / guessed, -1) if guessed else None
    return figures[headline.key], own - guessed


def _mark_chance(axes: Axes, at: float) -> None:
    axes.axvline(at, color=DARK, linewidth=0.8, linestyle=(0, (4, 3)), zorder=1)
