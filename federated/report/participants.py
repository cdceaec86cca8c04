"""The flow of participants and Table 1, as rows of text for the page and for files."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from federated.outcomes import outcome_of
from federated.participants.table import standardised_difference
from federated.report.wording import class_headings, total
from federated.results.fields import Cell, Results, TableRow

HIDDEN = "withheld"


class TextTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def has_participants(results: Results) -> bool:
    return "table" in results.get("participants", {})


def flow(results: Results) -> TextTable:
    """The first row is the sum of the others. Where some have no classes, it gives each class's range."""
    steps, classes = _steps(results), class_headings(results)
    splits = [split for _, _, split in steps if split]
    width = len(classes) + any(split[-1] for split in splits) if len(classes) > 1 else 0
    rows = [
        [
            name,
            total(results, count, about="~"),
            *(_counts(results, split) if split else [HIDDEN] * width)[:width],
        ]
        for name, count, split in steps
    ]
    known, hidden = (
        [*map(sum, zip(*splits, strict=True))],
        sum(count for _, count, split in steps if not split),
    )
    whole, *parts = _counts(results, [sum(known) + hidden, *known[:width]])
    ranges = [
        f"{text} to {count + hidden:,}" if hidden else text for text, count in zip(parts, known, strict=False)
    ]
    return TextTable(
        ["", "All", *[*classes, "Not known"][:width]], [["Rows of the subject tables", whole, *ranges], *rows]
    )


def _steps(results: Results) -> list[tuple[str, int, list[int] | None]]:
    found, cohort = results["participants"], results["cohort"]
    steps = [(f"Left out: {each['rule']}", each["rows"], each["by_class"]) for each in found["exclusions"]]
    if apart := results.get("held_out_sites"):
        *left_out, (_, count, split) = _steps(apart)
        steps += [(name.replace("out", "out at held-out sites", 1), n, parts) for name, n, parts in left_out]
        steps.append(("At held-out sites", count, split))
    split, rounded = found["held_out"], results.get("rounded", ())
    if "held_out" in rounded and "cohort" not in rounded:  # whose exact total the classes would not add up to
        steps.append(("Held out", cohort["held_out"], None))
    elif cohort["held_out"]:
        if (unscored := cohort["held_out"] - sum(split)) and "cohort" not in rounded:
            steps.append(
                ("Held out, but too few at their site, or a repeat of someone who trained", unscored, None)
            )
        steps.append(("Held out", sum(split), [*split, 0]))
    name = "Trained and cross-validated" if results["search"] else "Trained"
    return [*steps, (name, cohort["subjects"], [*outcome_of(results).class_sizes(cohort), 0])]


def _counts(results: Results, counts: Sequence[int]) -> list[str]:
    return [total(results, count, about="~") if count else "0" for count in counts]


def table_one(results: Results, *, held_out: bool = False) -> TextTable:
    """A column for each class. Two classes are also compared."""
    found, classes = results["participants"], class_headings(results)
    sizes = found["held_out"] if held_out else outcome_of(results).class_sizes(results["cohort"])
    about = "~" * bool({"cohort", *["held_out"] * held_out} & set(results.get("rounded", ())))
    rows = [["Subjects", *(f"{about}{size:,}" for size in sizes), "", ""]]
    for row in found["table"]:
        cells, missing = row["held_out" if held_out else "training"], row["missing"][held_out]
        texts = _texts(cells, sizes, about) if cells else [HIDDEN] * len(sizes)
        rows.append([_name(results, row), *texts, _difference(cells, sizes), *_counts(results, [missing])])
    lines = [["", *classes, "Standardised difference", "Missing"], *rows]
    lines = lines if len(classes) == 2 else [[*line[:-2], line[-1]] for line in lines]
    return TextTable(lines[0], lines[1:])


def site_tables(results: Results) -> Iterator[tuple[str, TextTable]]:
    """For each row of Table 1, the sites that show it."""
    outcome, classes = outcome_of(results), class_headings(results)
    sizes = {
        s["name"]: outcome.class_sizes(s["cohort"]) for s in results["sites"] if "withheld" not in s["cohort"]
    }
    for row in results["participants"]["table"] if len(results["sites"]) > 1 else ():
        rows = [
            [site, *_texts(cells, sizes[site]), *[_difference(cells, sizes[site])] * (len(classes) == 2)]
            for site, cells in row["sites"].items()
            if site in sizes
        ]
        if rows:
            yield (
                _name(results, row),
                TextTable(["Site", *classes, "Standardised difference"][: len(rows[0])], rows),
            )


def _name(results: Results, row: TableRow) -> str:
    name = row["name"]
    if name == "The target":
        name = (results["cohort"].get("classes") or {}).get("label") or name
    return f"{name}, mean (SD)" if row["level"] is None else f"{name} = {row['level']}, n (%)"


def _texts(cells: list[Cell], sizes: Sequence[int], about: str = "") -> list[str]:
    if "count" in cells[0]:
        counts = (cell["count"] for cell in cells)
        return [
            f"{about}{n:,} ({min(n / max(size, 1), 1):.0%})" for n, size in zip(counts, sizes, strict=True)
        ]
    if not (spread := max(cell["sd"] for cell in cells)):
        return [f"{cell['mean']:,.6g} (0)" for cell in cells]
    # Three digits of the deviation, unless sharing has left fewer.
    values, most = (
        [each for cell in cells for each in (cell["mean"], cell["sd"])],
        2 - math.floor(math.log10(spread)),
    )
    digits = next((d for d in range(most) if all(round(each, d) == each for each in values)), max(most, 0))
    return [f"{about}{cell['mean']:,.{digits}f} ({cell['sd']:,.{digits}f})" for cell in cells]


def _difference(cells: list[Cell] | None, sizes: Sequence[int]) -> str:
    difference = standardised_difference(cells, sizes) if cells and len(cells) == 2 else None
    return "-" if difference is None else f"{difference:z.2f}"
