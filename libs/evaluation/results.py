"""A folder of results: detections.json and metrics.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..files import write_json
from ..structures import Annotations, Detections
from .detection_files import write_detections
from .matching import match
from .metrics import Metrics

FORMAT_VERSION = 1


def write_results(
    folder: Path,
    detections: Detections,
    truth: Annotations,
    tiou: Sequence[float],
    *,
    protocol: Mapping[str, Any],
    step_seconds: Mapping[str, float] | None = None,
    clean: bool = True,
) -> Metrics:
    """Scores `detections` and stores them with their metrics.

    `protocol` holds whatever else decides the score, such as the cap on detections. `step_seconds` gives the length
    of a feature step for each video.
    """
    matching = match(detections, truth, tiou, clean=clean)
    metrics = Metrics.of(matching)
    content = {
        "format_version": FORMAT_VERSION,
        "tiou": metrics.tiou,
        "mAP": metrics.mAP,
        "average_mAP": metrics.average_mAP,
        **{f"recall_{k}x": values for k, values in metrics.recall.items()},
        "protocol": {"videos": len(truth.videos), "instances": len(matching.truth), "cleaned": clean, **protocol},
    }
    write_detections(folder / "detections.json", detections)
    write_json(folder / "metrics.json", content)
    return metrics
