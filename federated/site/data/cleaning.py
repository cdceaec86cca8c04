"""Confound regression, filtering and censoring of region time series, by nilearn."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas.images import sidecar
from federated.settings.data import DataSettings
from federated.site.data import bids
from federated.site.data.connectomes import flat_regions
from federated.site.data.faults import fault, kept_at_site
from federated.tables.cells import numbers
from federated.tables.table import column_fits, open_table

_MOTION = "framewise_displacement"
_FILTER_PADDING = 34  # volumes that nilearn's Butterworth band-pass needs
_SPARE_VOLUMES = 10  # beyond the number of confounds; with none, every correlation is ±1


def companions(path: Path, data: DataSettings) -> list[Path]:
    """The other files that cleaning this scan may read."""
    found = [confounds_file(path)] if data.confounds or data.max_fd else []
    return [*found, sidecar(path, ".json")] if data.high_pass or data.low_pass else found


def clean(
    series: NDArray[np.floating], path: Path, data: DataSettings, t_r: float | None = None
) -> NDArray[np.floating] | None:
    """The volumes that are kept, or None if they are too few. `t_r` is what the image's header says."""
    kept = np.asarray(np.isfinite(series).any(axis=1))  # some pipelines blank the volumes that they censor
    confounds = None
    if data.confounds or data.max_fd:
        confounds, usable = _read_confounds(confounds_file(path), len(series), data)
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
        t_r=_repetition_time(path, data, t_r) if filtering else None,
    )
    cleaned[:, flat] = 0
    return cleaned


def _read_confounds(
    path: Path, volumes: int, data: DataSettings
) -> tuple[NDArray[np.float64] | None, NDArray[np.bool_]]:
    """The chosen columns, and which volumes are in steady state and still enough."""
    with kept_at_site("A confounds file cannot be read. Copy it again from fMRIPrep's output."):
        table = open_table(path)
        rows = [row.cells for row in table.rows]
    if len(rows) != volumes:
        cause = "A confounds file and its scan differ in length. Remove the same volumes from both."
        raise fault(path, cause, f"It has {len(rows)} rows and the scan has {volumes} volumes.")

    def columns(*patterns: str) -> NDArray[np.float64]:
        chosen = [i for i, name in enumerate(table.columns) if any(column_fits(name, p) for p in patterns)]
        try:
            return np.array([numbers([cells[i] for i in chosen]) for cells in rows])
        except ValueError:
            raise fault(path, "A confounds file has text among its numbers. Copy it again.") from None

    for pattern in (*data.confounds, *([_MOTION] if data.max_fd else [])):
        if not any(column_fits(name, pattern) for name in table.columns):
            raise fault(path, f"A confounds file has no column '{pattern}'. Check `confounds` and `max_fd`.")
    usable = np.asarray((columns("non_steady_state_outlier*") == 0).all(axis=1))
    if data.max_fd:
        motion = columns(_MOTION)[:, 0]
        if np.isnan(motion[1:]).any():
            raise fault(path, f"{_MOTION} is missing after the first volume. Correct it, or remove `max_fd`.")
        usable &= ~(motion > data.max_fd)
    if not data.confounds:
        return None, usable
    values = columns(*data.confounds)
    # Derivatives start one volume late.
    values[0] = np.where(np.isnan(values[0]), values[min(1, volumes - 1)], values[0])
    if not np.isfinite(values).all():
        raise fault(
            path, "A confound has missing values after the first volume. Leave it out of `confounds`."
        )
    return values, usable


def _repetition_time(path: Path, data: DataSettings, in_header: float | None) -> float:
    t_r = data.t_r or _in_sidecar(sidecar(path, ".json")) or in_header
    if t_r is None or not 0.05 <= t_r <= 20:
        cause = "Filtering needs the repetition time, and a scan has no plausible one. Set t_r, in seconds."
        raise fault(path, cause)
    if max(data.low_pass or 0, data.high_pass or 0) >= 0.5 / t_r:
        cause = "A filter's frequency is above what a scan can show. Give high_pass and low_pass in hertz."
        raise fault(path, cause, f"At {t_r:g} s a volume, the limit is {0.5 / t_r:.3g} Hz.")
    return t_r


def _in_sidecar(path: Path) -> float | None:
    if not path.is_file():
        return None
    try:
        return float(json.loads(path.read_bytes()).get("RepetitionTime", 0))
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        raise fault(path, "A scan's JSON file cannot be read. Correct it, or set t_r.") from None


def confounds_file(scan: Path) -> Path:
    """The table beside `scan` whose name shares the most with it, and contradicts it nowhere."""
    parts = set(scan.name.split(".")[0].split("_"))
    stems = {
        path: set(path.name.split("_")[:-2]) for path in scan.parent.glob("*.tsv") if bids.is_confounds(path)
    }
    fitting = [path for path in sorted(stems) if stems[path] <= parts]
    if not fitting:
        raise fault(
            scan,
            "A scan has no confounds file beside it. Put fMRIPrep's *_desc-confounds_timeseries.tsv there, "
            "or remove `confounds` and `max_fd`.",
        )
    return max(fitting, key=lambda path: len(stems[path]))
