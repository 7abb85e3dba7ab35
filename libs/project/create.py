"""From a user's annotations and videos or features to a folder that is ready to train."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..config import Config, validate
from ..datasets.classes import relabelled, used_classes
from ..datasets.features.store import FeatureStore
from ..datasets.splits import Split, choose_split
from ..engine.checks import CheckResult, check_config
from ..errors import TadkitError, first_few
from ..files import write_text
from ..formats.annotations import ReadOptions, collect_annotations, write_annotations
from ..formats.findings import refuse
from ..structures import Annotations
from ..video import read_manifest
from .config_text import config_text
from .features import Sampling, absent_videos, extract, file_keys, grid_keys, match_videos, stated_rates
from .settings import project_settings

log = logging.getLogger(__name__)

CONFIG, ANNOTATIONS, FEATURES = "config.yaml", "annotations.json", "features"


@dataclass(frozen=True)
class Request:
    """The options of `tadkit init`. Give `videos` or `features`."""

    annotations: Sequence[Path]
    out: Path
    videos: Sequence[Path] = ()
    features: Sequence[Path] = ()
    sampling: Sampling = field(default_factory=Sampling)
    reading: ReadOptions = field(default_factory=ReadOptions)
    val_share: float = 0.2
    seed: int = 0
    skip_missing: bool = False
    checkpoint: Path | None = None
    checkpoint_config: Config | None = None  # for ActionFormer's checkpoints, which hold none


def initialise(request: Request) -> CheckResult:
    """Write `config.yaml` and `annotations.json`, but only if the data passes every check. Nothing is overwritten."""
    out = request.out
    _refuse_overwriting(out)
    checkpoint, tuned = _checkpoint(request)
    collector = collect_annotations(request.annotations, request.reading)
    folders, videos = request.features, []
    if request.videos:
        videos = match_videos(collector, request.videos, request.skip_missing)
    else:
        files = file_keys(collector, folders)
    annotations, groups = collector.finish(), collector.groups if request.reading.group_column else None
    if videos:
        _split(annotations, groups, request, set())  # so that a fault in the annotations shows before the long wait
        folders = [out / FEATURES]
        extract(videos, folders[0], request.sampling, tuned, request.skip_missing)
        files = file_keys(collector, folders)
    store = FeatureStore(files["feat_folder"], files.get("file_prefix"), files.get("file_ext", ""))
    absent = absent_videos(store, list(annotations.videos), request.skip_missing)
    if (split := _split(annotations, groups, request, absent)).drawn:
        log.info(f"Held out for validation (seed {request.seed}): {first_few(split.drawn)}.")
    rates = stated_rates(store, (key for key in annotations.videos if key not in absent))
    annotations = _as_extracted(split.annotations, folders[0], rates)
    present = replace(annotations, videos={key: each for key, each in annotations.videos.items() if key not in absent})

    values: dict[str, Any] = {
        "dataset_name": tuned.dataset_name if tuned and tuned.dataset.force_upsampling else "thumos",
        "train_split": split.training,
        "val_split": split.validation,
        "output_folder": "runs",
        "dataset": {
            "json_file": ANNOTATIONS,
            **files,
            **grid_keys(present, folders, request.sampling, tuned, rates),
            "num_classes": len(annotations.classes),
            "classes": annotations.classes,
            **({"missing_features": "skip"} if request.skip_missing else {}),
        },
    }
    for section, settings in project_settings(values, annotations, checkpoint, tuned).items():
        values[section] = values.get(section, {}) | settings if isinstance(settings, dict) else settings
    if split.on_test:
        log.info("The held-out videos are a test set, so validation during training is off.")
        values["train_cfg"]["val_every"] = 0

    report = check_config(validate(Config, values, "the new config"), annotations)
    refuse(report.problems, limit=None)
    if len(folders) == 1 and folders[0].resolve().is_relative_to(out.resolve()):  # so that the folder can be moved
        values["dataset"]["feat_folder"] = folders[0].resolve().relative_to(out.resolve()).as_posix()
    _refuse_overwriting(out)
    write_annotations(out / ANNOTATIONS, annotations)
    try:
        write_text(out / CONFIG, config_text({"root": "."} | values))
    except BaseException:
        (out / ANNOTATIONS).unlink()  # alone, it would only block the next try
        raise
    return report


def _refuse_overwriting(out: Path) -> None:
    for path in (out / CONFIG, out / ANNOTATIONS):
        if path.exists() or path.is_symlink():
            raise TadkitError(f"{path} exists already. Choose another --out, or remove the file; features are reused.")


def _checkpoint(request: Request) -> tuple[Path | None, Config | None]:
    if request.checkpoint is None:
        return None, None
    from ..engine.checkpoints import load_checkpoint

    checkpoint = load_checkpoint(request.checkpoint)
    if (config := checkpoint.config or request.checkpoint_config) is None:
        raise TadkitError(f"{checkpoint.path}: ActionFormer's checkpoints hold no config. Give it with --config.")
    return checkpoint.path.resolve(), config


def _split(annotations: Annotations, groups: dict[str, set[str]] | None, request: Request, absent: set[str]) -> Split:
    if not (classes := used_classes(annotations)):
        raise TadkitError(f"{annotations.path}: no video has a segment. Add rows with a start, an end and a label.")
    return choose_split(relabelled(annotations, classes), groups, request.val_share, request.seed, absent)


def _as_extracted(annotations: Annotations, folder: Path, rates: dict[str, float]) -> Annotations:
    """The durations and frame rates that extraction recorded replace those in the file."""
    records = manifest.videos if (manifest := read_manifest(folder)) else {}
    videos = {
        key: replace(video, duration=records.get(key, video).duration, fps=rates.get(key, video.fps))
        for key, video in annotations.videos.items()
    }
    return replace(annotations, videos=videos)
