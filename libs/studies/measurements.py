"""The figures of efficiency that a study stores."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from ..config import validate
from ..files import read_versioned
from ..ownership import write_output

FORMAT_VERSION = 1


class Efficiency(BaseModel):
    parameters: int
    flops: FiniteFloat  # for a video: matrix products and convolutions, two for each multiply-add
    inference_speed: FiniteFloat  # videos a second, from feature files to decoded segments, before NMS
    training_time: FiniteFloat  # seconds an epoch
    training_memory: int  # bytes in tensors at the peak, without the cache of features
    hardware: str


class _File(BaseModel):
    format_version: int = FORMAT_VERSION
    runs: Mapping[str, Efficiency]  # by `measurement_key`


def read_measurements(path: Path) -> dict[str, Efficiency]:
    return dict(validate(_File, read_versioned(path, FORMAT_VERSION), path).runs) if path.exists() else {}


def write_measurements(path: Path, runs: Mapping[str, Efficiency]) -> None:
    write_output(path, _File(runs=runs).model_dump_json(indent=1) + "\n")
