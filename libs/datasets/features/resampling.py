"""A sensor's table on an even grid: row i holds its values at i / fps seconds."""

import numpy as np

from ...config.dataset import SensorConfig, TimeUnit
from ...errors import TadkitError
from ...formats.sensor_tables import SECONDS_IN, SensorTable

MAX_VALUES = 2**28
MAX_STRETCH = 50  # rows of the grid for each row of the table, or the other way round
_PAUSE = 3  # usual steps without a row
_MAX_DISORDER = 50  # usual steps by which a row may come late


def ordered_seconds(table: SensorTable, unit: TimeUnit) -> tuple[np.ndarray, np.ndarray]:
    """The rows' times in seconds, rising, and the rows in that order.

    Rows that share a tick of a coarse clock are spread evenly over it.
    """
    seconds = table.times * (1 if table.is_clock else SECONDS_IN[unit])
    ticks, counts = np.unique(seconds, return_counts=True)
    if len(ticks) < 2:
        raise TadkitError(f"{table.path}: '{table.time_column}' has fewer than two different times. Is it the clock?")
    steps = np.diff(ticks)
    tick = np.quantile(steps, 0.5, method="lower")
    rows = np.arange(len(seconds))
    if (np.diff(seconds) <= 0).all():  # the newest row comes first
        rows = rows[::-1]
    late = np.maximum.accumulate(seconds[rows]) - seconds[rows]
    if late.max() > _MAX_DISORDER * tick:
        raise TadkitError(
            f"{table.path}: '{table.time_column}' goes back by {late.max():.6g} s in row {rows[late.argmax()] + 1} "
            "under the header. Keep one recording in each file, with its rows in the order of time."
        )
    rows = rows[np.argsort(seconds[rows], kind="stable")]
    widths = np.minimum(np.append(steps, tick), tick)
    place_in_tick = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return seconds[rows] + place_in_tick * np.repeat(widths / counts, counts), rows


def usual_step(seconds: np.ndarray) -> float:
    """The mean time between rows, without pauses. Rows may come in bursts, so only the rarest steps can be pauses."""
    steps = np.diff(seconds)
    median, high = np.quantile(steps, [0.5, 0.98], method="lower")
    mean = steps[steps <= 1.6 * high].mean()
    # A steady clock that loses some rows keeps its own rate, so that the other rows stay as they are.
    steady = steps[np.abs(steps - median) < 0.4 * median]
    is_steady = len(steady) >= 0.75 * len(steps) and steady.mean() > 0.7 * mean
    return float(steady.mean() if is_steady else mean)


def resample(table: SensorTable, sensor: SensorConfig, fps: float) -> tuple[np.ndarray, dict[str, int]]:
    """(rows, columns) float64, and counts of what was left out or filled in. An empty column stays NaN."""
    seconds, rows = ordered_seconds(table, sensor.time_unit)
    step = usual_step(seconds)
    if sensor.time_zero == "first_row":
        seconds = seconds - seconds[0]
    count = _grid_rows(table, seconds, step, fps)
    places = seconds * fps
    grid = np.arange(count)
    values = table.values[rows]
    resampled = np.full((count, values.shape[1]), np.nan)
    for column, channel in enumerate(values.T):
        known = np.isfinite(channel)
        if known.any():
            resampled[:, column] = _on_grid(places[known], channel[known], grid, average=step * fps < 0.67)

    pauses = np.diff(places, prepend=0)
    notes = {
        "Rows without a time, or before time 0, which are left out": table.untimed_rows + int((places < -0.5).sum()),
        "Empty cells, which are filled by straight lines": int((~np.isfinite(values)).sum()),
        "Rows in pauses of the recording, which are filled by straight lines": round(
            (pauses[pauses > _PAUSE * max(step * fps, 1)] - 1).sum()
        ),
    }
    return resampled, notes | {f"Files whose column '{name}' is left out": 1 for name in table.left_out}


def _grid_rows(table: SensorTable, seconds: np.ndarray, step: float, fps: float) -> int:
    path, span = table.path, seconds[-1] - seconds[0]
    if not 1 / MAX_STRETCH < step * fps < MAX_STRETCH:
        raise TadkitError(
            f"{path}: has {1 / step:.4g} rows a second, where {fps:g} are expected. If '{table.time_column}' is in "
            "another unit, set dataset.sensor.time_unit."
        )
    if seconds[0] > MAX_STRETCH * span or seconds[-1] < 0:
        raise TadkitError(
            f"{path}: its clock starts at {seconds[0]:.10g} s, far from 0. To count from its first row, set "
            "dataset.sensor.time_zero=first_row."
        )
    if span > MAX_STRETCH * step * len(seconds):
        raise TadkitError(
            f"{path}: it has no row for {np.diff(seconds).max():.6g} s, and so is mostly pauses. Mend the time after "
            "that pause, or split the file there."
        )
    count = round(seconds[-1] * fps) + 1
    if count * len(table.columns) > MAX_VALUES:
        raise TadkitError(f"{path}: its {count} rows are over the limit of {MAX_VALUES} values. Split the file.")
    return count


def _on_grid(places: np.ndarray, values: np.ndarray, grid: np.ndarray, *, average: bool) -> np.ndarray:
    """With `average`, each row is the mean of the values nearest to it, so that a fast signal leaves no false beat."""
    if average:
        _, nearest, counts = np.unique(np.round(places), return_inverse=True, return_counts=True)
        places, values = np.bincount(nearest, places) / counts, np.bincount(nearest, values) / counts
    return np.interp(grid, places, values)
