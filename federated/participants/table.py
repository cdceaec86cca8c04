"""Table 1 as sums, and which of its rows are safe to show. Both halves and the sharing step use these."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from federated.results.fields import Cell

NAME_BYTES = 40  # of a category's name
EXTRA_COLUMNS = ("The target", "Volumes in the scan")  # after the covariates


def table_sums(values: np.ndarray, strata: NDArray[np.intp], n_strata: int) -> NDArray[np.float64]:
    """Columns × strata × (values, those that are not the commonest, sum, sum of squares). NaN is missing."""
    sums = np.zeros((values.shape[1], n_strata, 4))
    for column, stratum in np.ndindex(sums.shape[:2]):
        known = values[(strata == stratum) & ~np.isnan(values[:, column]), column]
        if known.size:
            unusual = known.size - np.unique(known, return_counts=True)[1].max()
            sums[column, stratum] = known.size, unusual, known.sum(), known @ known
    return sums


def cell_of(sums: np.ndarray, level: int | None = None) -> Cell:
    """`level` is the higher value of a column that has only that and the one below."""
    n, unusual, total, squares = sums.tolist()
    if level is not None:
        count = round(total - (level - 1) * n)
        return {"n": round(n), "unusual": min(count, round(n) - count), "count": count}
    spread = squares - total**2 / n
    deviation = (spread / (n - 1)) ** 0.5 if spread > 1e-13 * squares and n > 1 else 0.0
    mean, sd = (float(f"{value:.7g}") for value in (total / n, deviation))  # the same in any order of adding
    return {"n": round(n), "unusual": round(unusual), "mean": mean, "sd": sd}


def standardised_difference(cells: Sequence[Cell], sizes: Sequence[int]) -> float | None:
    """The first class's mean less the second's, over the root of their mean variance."""
    if "difference" in cells[0]:
        return cells[0]["difference"]
    if "count" in cells[0]:
        means = [min(cell["count"] / max(size, 1), 1) for cell, size in zip(cells, sizes, strict=True)]
        variances = [share * (1 - share) for share in means]
    else:
        means, variances = [cell["mean"] for cell in cells], [cell["sd"] ** 2 for cell in cells]
    return (means[0] - means[1]) / (sum(variances) / 2) ** 0.5 if any(variances) else None


def is_safe(cells: Sequence[Cell], least: int) -> bool:
    """Of one row's classes. A number that nearly everybody shares is a count of the few who do not."""
    if any(cell["n"] < least for cell in cells):
        return False
    if any(cell["unusual"] for cell in cells):
        return all(cell["unusual"] >= least for cell in cells)
    # If it is constant in each class, it must not tell the classes apart.
    constants = {cell["count"] > 0 if "count" in cell else cell["sd"] > 0 or cell["mean"] for cell in cells}
    return len(constants) == 1


def safe_rows(
    rows: Sequence[Sequence[Cell]], names: Sequence[str], sizes: Sequence[int], least: int
) -> list[bool]:
    """Rows of one name are a covariate's categories. Those that are shown give the rest by subtraction."""
    shown = [is_safe(cells, least) for cells in rows]
    for name in {name for name in names if names.count(name) > 1}:
        while own := [place for place, other in enumerate(names) if other == name and shown[place]]:
            counts = np.array([[cell["count"] for cell in rows[place]] for place in own])
            if are_enough(np.subtract(sizes, counts.sum(axis=0)).tolist(), least):
                break
            shown[own[counts.sum(axis=1).argmin()]] = False
    return shown


def are_enough(counts: Sequence[int], least: int) -> bool:
    """Zero in one class only would give the class of all the others."""
    return not any(counts) or min(counts) >= least
