"""The columns that a study can report, and where each finds its value."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import TadkitError, suggest
from ..evaluation import Results
from .design.study_file import Study


@dataclass(frozen=True)
class Column:
    name: str
    heading: str
    read: Callable[[Any], float | None]  # from a run's `Results`, or from its `Efficiency` if `measured`
    measured: bool = False
    tiou: float | None = None  # only data sets that are scored at this threshold have the column
    minor: bool = False  # its differences are left to the CSV file, to keep the table narrow


def _percent(value: float | None) -> float | None:
    return None if value is None else 100 * value


def _group(name: str, grouping: str) -> Column:
    return Column(name, f"mAP, {name}", lambda results: _percent(getattr(results, grouping)[name].average_mAP))


def _error(kind: str, unit: str) -> Column:
    def read(results: Results) -> float | None:
        errors = getattr(results.boundary_errors, unit)
        return None if errors is None else getattr(errors, kind)

    return Column(kind if unit == "steps" else f"{kind}_{unit}", f"{kind} ({unit})", read)


def _at_tiou(tiou: float, *, minor: bool = False) -> Column:
    def read(results: Results) -> float | None:
        return _percent(dict(zip(results.tiou, results.mAP, strict=True)).get(tiou))

    return Column(f"mAP@{tiou:g}", f"mAP@{tiou:g}", read, tiou=tiou, minor=minor)


def _measured(name: str, heading: str, unit: float) -> Column:
    return Column(name, heading, lambda values: getattr(values, name) / unit, measured=True)


_COLUMNS = {
    column.name: column
    for column in [
        Column("mAP", "mAP", lambda results: 100 * results.average_mAP),
        *(_error(kind, unit) for unit in ("steps", "seconds") for kind in ("E_s", "E_e", "E_b")),
        Column("matched", "Matched (%)", lambda results: 100 * results.boundary_errors.matched),
        *(_group(name, "by_length") for name in ("short", "medium", "long")),
        *(_group(name, "by_density") for name in ("sparse", "dense")),
        _measured("parameters", "Parameters (M)", 1e6),
        _measured("flops", "GFLOPs a video", 1e9),
        _measured("inference_speed", "Videos a second", 1),
        _measured("training_time", "Seconds an epoch", 1),
        _measured("training_memory", "Training memory (MiB)", 2**20),
    ]
}


def study_columns(study: Study) -> list[Column]:
    thresholds = sorted({tiou for trial in study.trials for tiou in trial.cfg.tiou_thresholds})
    columns = []
    for name in study.columns:
        if name in _COLUMNS:
            columns.append(_COLUMNS[name])
        elif name == "mAP@each":
            columns += (_at_tiou(tiou, minor=len(study.columns) > 1) for tiou in thresholds)
        elif number := re.fullmatch(r"mAP@(\d*\.?\d+)", name):
            if float(number[1]) not in thresholds:
                raise TadkitError(
                    f"{study.path}: columns: no data set is scored at tIoU {number[1]}. "
                    f"Choose from {thresholds}, or set dataset.tiou_thresholds."
                )
            columns.append(_at_tiou(float(number[1])))
        else:
            names = [*_COLUMNS, "mAP@each", "mAP@0.5"]
            remedy = suggest(name, names) or f" Choose from {', '.join(names)}."
            raise TadkitError(f"{study.path}: columns: unknown column '{name}'.{remedy}")
    return list({column.name: column for column in columns}.values())
