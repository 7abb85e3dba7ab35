"""For `tadkit init`: the columns, the clock and the rate of a folder of sensor tables."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..config.dataset import SensorConfig, TimeUnit, TimeZero
from ..datasets.features.arrays import reading
from ..datasets.features.resampling import MAX_STRETCH, ordered_seconds, usual_step
from ..errors import TadkitError, first_few
from ..formats.sensor_tables import SECONDS_IN, SensorTable, column_key, read_sensor_table, stated_unit
from ..structures import Annotations

log = logging.getLogger(__name__)

_SAMPLE = 16  # files
_METRIC_UNITS: tuple[TimeUnit, ...] = ("s", "ms", "us", "ns")
_UNIX_TIMES = (1e9, 4e9)  # seconds: the years 2001 to 2096
_SPREADSHEET_DAYS = (36_000, 72_000)  # about the same years, as a spreadsheet stores a date


@dataclass(frozen=True)
class Clock:
    """What the user says about the tables' time column."""

    column: str | None = None
    unit: TimeUnit | None = None
    zero: TimeZero | None = None


@dataclass(frozen=True)
class _Recording:
    table: SensorTable
    events: np.ndarray  # (n, 2) seconds, as annotated


def sensor_keys(
    files: dict[str, Path], annotations: Annotations, fps: float | None, earlier: SensorConfig | None, clock: Clock
) -> dict[str, Any]:
    """`files` are by video. `earlier` is from a config that stays, or from the checkpoint to fine-tune."""
    sample = _usual_recordings(files, annotations, clock.column, earlier.columns if earlier else None)
    first = sample[0].table
    unit = clock.unit or _unit(sample)
    times = [ordered_seconds(recording.table, unit)[0] for recording in sample]
    step = float(np.median([usual_step(seconds) for seconds in times]))
    zero = clock.zero or _time_zero(sample, times, step)
    sensor = SensorConfig(time_column=first.time_column, time_unit=unit, time_zero=zero, columns=first.columns)
    fps = fps or _round_rate(1 / step)
    origin = "each table's first row" if zero == "first_row" else "0 in that column"
    log.info(
        f"Sensor tables with the columns {first_few(first.columns, 8)}, resampled to {fps:g} rows a second by "
        f"'{first.time_column}' ({'dates or times of day' if first.is_clock else f'in {unit}'}). "
        f"The annotations' times count from {origin}."
    )
    return {"input_dim": len(first.columns), "default_fps": fps, "sensor": sensor.model_dump()}


def _usual_recordings(
    files: dict[str, Path], annotations: Annotations, time_column: str | None, columns: list[str] | None
) -> list[_Recording]:
    """Some of those that have the most common columns, so that the checks name the odd ones."""

    def read(video: str) -> _Recording:
        with reading(files[video]):
            table = read_sensor_table(files[video], time_column, columns)
        return _Recording(table, annotations.videos[video].segments.bounds)

    def names(recording: _Recording) -> frozenset[str]:
        return frozenset(map(column_key, [recording.table.time_column, *recording.table.columns]))

    videos, sample = list(files), []
    for video in videos[:: len(videos) // (_SAMPLE + 1) + 1]:
        with suppress(TadkitError):
            sample.append(read(video))
    if not sample:
        read(videos[0])  # raises, with the cause
    usual, _ = Counter(map(names, sample)).most_common(1)[0]
    return [recording for recording in sample if names(recording) == usual]


def _unit(sample: list[_Recording]) -> TimeUnit:
    """From the column's name, or else the smallest in which the annotations fit. A date's size settles a tie."""
    first = sample[0].table
    if first.is_clock:
        return "s"
    if stated := stated_unit(first.time_column):
        return stated
    times = [ordered_seconds(recording.table, "s")[0] for recording in sample]
    step = np.median([usual_step(numbers) for numbers in times])
    shares = [
        np.ptp(recording.events) / np.ptp(numbers)
        for recording, numbers in zip(sample, times, strict=True)
        if len(recording.events)
    ]
    if step < 0.99:  # loggers that count smaller units count whole ones
        is_date = _SPREADSHEET_DAYS[0] < times[0][0] < _SPREADSHEET_DAYS[1] and max(shares, default=1) > 1000
        return "d" if is_date else "s"
    fitting = [unit for unit in _METRIC_UNITS if step * SECONDS_IN[unit] > 1e-5]
    fitting = [unit for unit in fitting if max(shares, default=1) <= 1.5 * SECONDS_IN[unit]] or ["s"]
    unix = [unit for unit in fitting if _UNIX_TIMES[0] < times[0][0] * SECONDS_IN[unit] < _UNIX_TIMES[1]]
    return (unix or fitting)[-1]


def _time_zero(sample: list[_Recording], times: list[np.ndarray], step: float) -> TimeZero:
    """Whether the annotations count from the first row or use the column's own numbers, by which of the two fits."""
    if sample[0].table.is_clock or all(abs(seconds[0]) <= 2 * step for seconds in times):
        return "first_row"
    outside_rows = outside_clock = 0
    for recording, seconds in zip(sample, times, strict=True):
        events, slack = recording.events, 2 * step
        outside_rows += int((events > np.ptp(seconds) + slack).sum())
        outside_clock += int(((events < seconds[0] - slack) | (events > seconds[-1] + slack)).sum())
    latest = int(np.argmax([abs(seconds[0]) for seconds in times]))
    table, start = sample[latest].table, times[latest][0]
    if outside_rows == 0 < outside_clock or (outside_rows < outside_clock and abs(start) > np.ptp(times[latest])):
        return "first_row"
    if start > MAX_STRETCH * np.ptp(times[latest]):
        raise TadkitError(
            f"{table.path}: '{table.time_column}' starts at {start:.10g} s, and the annotations seem to use that "
            "clock. Count their times from each table's first row instead."
        )
    if outside_clock == 0 < outside_rows:
        return "clock"
    raise TadkitError(
        f"{table.path}: '{table.time_column}' starts at {start:.10g} s. Add --time-zero first_row if the annotations "
        "count from each table's first row, or --time-zero clock if they use that column's own times."
    )


def _round_rate(rate: float) -> float:
    return float(round(rate)) if abs(rate - round(rate)) < 0.002 * rate else float(f"{rate:.4g}")
