"""What of the flow of participants and Table 1 may be shared. docs/privacy/protocol.md gives the rules."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from federated.participants.table import are_enough, is_safe, safe_rows, standardised_difference
from federated.results.fields import Cell, Exclusion, Participants, TableRow
from federated.validation.sharing import rounded


def shareable_participants(
    whole: Participants,
    sizes: list[int],
    shown_sites: Mapping[str, list[int]],
    least: int,
    rounded_parts: Sequence[str],
) -> Participants:
    """`sizes` are the classes of all training subjects, and `shown_sites` those of the sites on show."""
    rows, held_out, step = whole["table"], whole["held_out"], least * ("cohort" in rounded_parts)
    steps = step, step or least * ("held_out" in rounded_parts)
    training = _shown([row["training"] for row in rows], rows, sizes, least)
    tested = _shown([row["held_out"] for row in rows], rows, held_out, least)
    sites = {
        name: _shown([row["sites"].get(name) for row in rows], rows, own, least)
        for name, own in shown_sites.items()
    }
    table = []
    for place, row in enumerate(rows):
        own = {name: cells for name, found in sites.items() if (cells := found[place])}
        own = _leaving_enough(training[place], own, least)
        table.append(
            TableRow(
                name=row["name"],
                level=row["level"],
                missing=list(map(_count, row["missing"], steps)),
                training=_coarse(training[place], sizes, step),
                held_out=_coarse(tested[place], held_out, steps[1]),
                sites={name: _coarse(cells, (), 0) or [] for name, cells in own.items()},
            )
        )
    flow = _flow(whole["exclusions"], least, step)
    if steps[1]:  # as the scores are: the number of subjects, and all classes but the last
        *firsts, everybody = (_count(count, least) for count in (*held_out[:-1], sum(held_out)))
        held_out = [*firsts, everybody - sum(firsts)]
    return whole | {"exclusions": flow, "held_out": held_out, "table": table}


def _flow(exclusions: list[Exclusion], least: int, step: int) -> list[Exclusion]:
    """Rules with a small class are told together, and with the smallest others, until that is safe.

    No total is stored. The page adds these up, so that none can give a hidden count away.
    """

    def may_split(each: Exclusion) -> bool:
        parts = each["by_class"]
        return parts is not None and are_enough(parts[:-1], least)

    def joined(some: list[Exclusion]) -> Exclusion:
        parts = [each["by_class"] for each in some]
        return Exclusion(
            rule="; or ".join(each["rule"] for each in some),
            rows=sum(each["rows"] for each in some),
            by_class=None if None in parts else np.sum(np.array(parts), axis=0).tolist(),
        )

    flow, small = list(filter(may_split, exclusions)), [each for each in exclusions if not may_split(each)]
    # A large rule is not given up for the sake of a few rows.
    minor = sorted(
        (each for each in flow if 2 * least <= each["rows"] < 4 * least), key=lambda each: each["rows"]
    )
    while small and minor and joined(small)["by_class"] and not may_split(joined(small)):
        flow.remove(minor[0])
        small.append(minor.pop(0))
    if small:
        flow.append(rest if may_split(rest := joined(small)) else rest | {"by_class": None})
    for place, each in enumerate(flow):
        parts = each["by_class"] and [_count(count, step) for count in each["by_class"]]
        flow[place] = each | {"rows": sum(parts) if parts else _count(each["rows"], step), "by_class": parts}
    return flow


def _shown(
    cells: list[list[Cell] | None], rows: list[TableRow], sizes: Sequence[int], least: int
) -> list[list[Cell] | None]:
    safe = safe_rows([each or [{"n": 0}] for each in cells], [row["name"] for row in rows], sizes, least)
    return [each if is_shown else None for each, is_shown in zip(cells, safe, strict=True)]


def _leaving_enough(
    whole: list[Cell] | None, sites: dict[str, list[Cell]], least: int
) -> dict[str, list[Cell]]:
    """The total less the sites that are shown is the rest of them, which must be safe to tell too."""
    while whole and sites:
        rest = [_less(total, parts) for total, *parts in zip(whole, *sites.values(), strict=True)]
        if not any(cell["n"] for cell in rest) or is_safe(rest, least):
            break
        del sites[min(sites, key=lambda name: sum(cell["n"] for cell in sites[name]))]
    return sites


def _less(total: Cell, parts: list[Cell]) -> Cell:
    n = total["n"] - sum(part["n"] for part in parts)
    if "count" in total:
        count = total["count"] - sum(part["count"] for part in parts)
        return {"n": n, "count": count, "unusual": min(count, n - count)}
    return {"n": n, "unusual": total["unusual"] - sum(part["unusual"] for part in parts), "mean": 0, "sd": 0}


def _count(count: int, step: int) -> int:
    return rounded(count, step) if step else count


def _coarse(cells: list[Cell] | None, sizes: Sequence[int], step: int) -> list[Cell] | None:
    """Without the numbers of values, which would give the diagnoses of the few who lack one.

    With a `step`, a covariate that differs between sites must not give a withheld site's size back.
    """
    if not cells:
        return None
    fewest = min(cell["n"] for cell in cells)
    if "count" in cells[0]:
        shown = [Cell(count=_count(cell["count"], step)) for cell in cells]
    elif spread := max(cell["sd"] for cell in cells):
        finest = max(step * spread / fewest, 10.0 ** (math.floor(math.log10(spread)) - 2))
        shown = [Cell(mean=_near(cell["mean"], finest), sd=_near(cell["sd"], finest)) for cell in cells]
    else:
        shown = [Cell(mean=cell["mean"], sd=0.0) for cell in cells]
    if step and len(cells) == 2:
        difference = standardised_difference(cells, sizes)
        shown[0]["difference"] = difference and _near(difference, max(3 / fewest, 0.01))
    return shown


def _near(value: float, finest: float) -> float:
    power = 10.0 ** math.floor(math.log10(finest) + 1e-9)
    unit = power * next(each for each in (1, 2, 5, 10) if each * power >= finest * (1 - 1e-9))
    return float(f"{round(value / unit) * unit:.9g}")
