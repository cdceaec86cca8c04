"""Confound regression, filtering and censoring of region time series, by nilearn."""

import json
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.connectomes.connectivity import flat_regions
from federated.data.files.bids import Companions
from federated.data.readers.arrays import Array
from federated.data.tables.cells import numbers
from federated.data.tables.table import column_fits, open_table
from federated.errors import fault, kept_at_site
from federated.settings.data import DataSettings

_MOTION = "framewise_displacement"
_FILTER_PADDING = 34  # volumes that nilearn's Butterworth band-pass needs
_SPARE_VOLUMES = 10  # beyond the number of confounds; with none, every correlation is ±1
# fMRIPrep writes as many of these as a run needs, which may be none.
_ONLY_IF_NEEDED = ("cosine", "motion_outlier", "non_steady_state_outlier", "aroma_motion_")


class _VolumeTable:
    """A table with a row for each volume."""

    def __init__(self, path: Path) -> None:
        with kept_at_site("A confounds or outliers file cannot be read. Copy it again from the pipeline."):
            table = open_table(path)
            self.path, self.names, self.rows = path, table.columns, [row.cells for row in table.rows]

    def has(self, pattern: str) -> bool:
        return any(column_fits(name, pattern) for name in self.names)

    def columns(self, *patterns: str) -> NDArray[np.float64]:
        chosen = [i for i, name in enumerate(self.names) if any(column_fits(name, p) for p in patterns)]
        try:
            values = [numbers([cells[i] for i in chosen]) for cells in self.rows]
        except ValueError:
            cause = "A confounds or outliers file has text among its numbers. Copy it again."
            raise fault(self.path, cause) from None
        return np.array(values).reshape(len(values), len(chosen))


def clean(array: Array, path: Path, data: DataSettings, beside: Companions) -> NDArray[np.floating] | None:
    """The volumes that are kept, or None if they are too few. `array` is time × regions."""
    table = _VolumeTable(beside.confounds) if beside.confounds else None
    if beside.outliers:
        series = _without_outliers(array, _VolumeTable(beside.outliers))
    else:
        series = array.with_rows(len(table.rows)).values if table else _with_blank_volumes(array, path, data)
    kept, confounds = _has_signal(series), None
    if table:
        confounds, usable = _read_confounds(table, len(series), data)
        kept &= usable
    filtering = bool(data.high_pass or data.low_pass)
    needed = max(data.min_volumes, _FILTER_PADDING * filtering)
    if kept.sum() < max(needed, 0 if confounds is None else confounds.shape[1] + _SPARE_VOLUMES):
        return None
    if confounds is None and not filtering and not data.detrend:
        return series if kept.all() else series[kept]

    from nilearn import signal
    from scipy.interpolate import CubicSpline

    times, flat = np.flatnonzero(kept), flat_regions(series[kept])

    def bridged(values: NDArray[np.floating]) -> NDArray[np.floating]:
        """A filter would spread a censored volume over its neighbours, so a spline takes its place."""
        span = np.arange(times[0], times[-1] + 1)
        return values if len(span) == len(times) else CubicSpline(times, values)(span)

    cleaned = signal.clean(
        bridged(np.where(flat, 0, series[kept])),
        detrend=data.detrend,
        standardize=None,
        confounds=None if confounds is None else bridged(confounds[kept]),
        sample_mask=times - times[0],
        filter="butterworth" if filtering else False,
        high_pass=data.high_pass,
        low_pass=data.low_pass,
        t_r=_repetition_time(path, data, beside, array.t_r) if filtering else None,
    )
    cleaned[:, flat] = 0
    return cleaned


def _has_signal(series: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Pipelines mark a censored volume by giving every region no value, or zero, or another constant."""
    if (
        (series[:, 0] < series[:, -1]) | (series[:, 0] > series[:, -1])
    ).all():  # which settles most files at once
        return np.ones(len(series), dtype=bool)
    varies = np.fmax.reduce(series, axis=1) > np.fmin.reduce(series, axis=1)
    return np.asarray(varies if varies.any() else np.isfinite(series).any(axis=1))


def _with_blank_volumes(array: Array, path: Path, data: DataSettings) -> NDArray[np.floating]:
    """A filter or a trend has to know how far apart the volumes were."""
    rows = len(array.values)
    if (data.high_pass or data.low_pass or data.detrend) and any(0 < gap < rows for gap in array.empty_lines):
        cause = (
            "A time series has empty lines, which may or may not be censored volumes. Delete them, or write "
            "n/a for each region in them."
        )
        raise fault(path, cause)
    return array.with_rows(rows + len(array.blank_rows)).values


def _without_outliers(array: Array, table: _VolumeTable) -> NDArray[np.floating]:
    """XCP-D interpolates the volumes that it marks, or takes them out. Either way they become blank."""
    marks = table.columns(_MOTION, "denoising") if len(table.names) > 1 else table.columns("*")
    if not marks.size or not np.isin(marks, (0, 1)).all():
        cause = f"An outliers file does not have 0 or 1 for each volume under {_MOTION}. Copy it again."
        raise fault(table.path, cause)
    kept, stored = np.asarray(~marks.any(axis=1)), array.with_rows(len(marks)).values
    if len(stored) not in (len(kept), kept.sum()):
        cause = "An outliers file and its scan differ in length. Copy both again from one run of XCP-D."
        facts = f"It keeps {kept.sum()} of {len(kept)} volumes, and the scan has {len(stored)}."
        raise fault(table.path, cause, facts)
    series = np.full((len(kept), stored.shape[1]), np.nan)
    series[kept] = stored[kept] if len(stored) == len(kept) else stored
    return series


def _may_be_absent(pattern: str) -> bool:
    family = re.sub(r"[\d*?]+$", "", pattern) + "*" * pattern.endswith("*")
    return any(column_fits(name, family) for name in _ONLY_IF_NEEDED)


def _read_confounds(
    table: _VolumeTable, volumes: int, data: DataSettings
) -> tuple[NDArray[np.float64] | None, NDArray[np.bool_]]:
    """The chosen columns, and which volumes are in steady state and still enough."""
    path, columns = table.path, table.columns
    if len(table.rows) != volumes:
        cause = "A confounds file and its scan differ in length. Remove the same volumes from both."
        raise fault(path, cause, f"It has {len(table.rows)} rows and the scan has {volumes} volumes.")
    for pattern in (*data.confounds, *([_MOTION] if data.max_fd else [])):
        if not table.has(pattern) and not _may_be_absent(pattern):
            raise fault(path, f"A confounds file has no column '{pattern}'. Check `confounds` and `max_fd`.")
    usable = np.asarray((columns("non_steady_state_outlier*") == 0).all(axis=1))
    if data.max_fd:
        motion = columns(_MOTION)[:, 0]
        if np.isnan(motion[1:]).any():
            raise fault(path, f"{_MOTION} is missing after the first volume. Correct it, or remove `max_fd`.")
        usable &= ~(motion > data.max_fd)
    values = columns(*data.confounds)
    if not values.size:
        return None, usable
    # Derivatives start one volume late.
    values[0] = np.where(np.isnan(values[0]), values[min(1, volumes - 1)], values[0])
    if not np.isfinite(values).all():
        raise fault(
            path, "A confound has missing values after the first volume. Leave it out of `confounds`."
        )
    return values, usable


def _repetition_time(path: Path, data: DataSettings, beside: Companions, in_header: float | None) -> float:
    t_r = data.t_r or next(filter(None, map(_in_sidecar, beside.sidecars)), None)
    if t_r is None and in_header == 1:
        cause = (
            "A scan's header gives a repetition time of 1 s, as programs write when they do not know it. "
            "Set t_r, in seconds."
        )
        raise fault(path, cause)
    t_r = t_r or in_header
    if t_r is None or not 0.05 <= t_r <= 20:
        cause = "Filtering needs the repetition time, and a scan has no plausible one. Set t_r, in seconds."
        raise fault(path, cause)
    if max(data.low_pass or 0, data.high_pass or 0) >= 0.5 / t_r:
        cause = "A filter's frequency is above what a scan can show. Give high_pass and low_pass in hertz."
        raise fault(path, cause, f"At {t_r:g} s a volume, the limit is {0.5 / t_r:.3g} Hz.")
    return t_r


def _in_sidecar(path: Path) -> float | None:
    try:
        stated = json.loads(path.read_bytes())
        if "RepetitionTime" in stated:
            return float(stated["RepetitionTime"])
        rate = stated.get("SamplingFrequency")  # of a time series, in hertz or the word TR
        return 1 / rate if rate and rate != "TR" else None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        raise fault(path, "A scan's JSON file cannot be read. Correct it, or set t_r.") from None
