"""From a user's annotations and videos or features to a folder that is ready to train."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config import Config, validate
from ..datasets.classes import as_configured, relabelled, spelt_like, used_classes
from ..datasets.features.store import FeatureStore
from ..datasets.splits import Split, choose_split
from ..engine.checks import CheckResult, check_config
from ..errors import TadkitError, first_few
from ..formats.annotations import ReadOptions, collect_annotations
from ..formats.annotations.collector import Collector
from ..formats.findings import refuse
from ..formats.manifest import VideoRecord, read_manifest
from ..structures import Annotations
from ..video import settings_for_folder
from .config_text import config_text
from .copies import find_copies
from .features import (
    Sampling,
    absent_videos,
    check_feature_places,
    checkpoint_extractor,
    extract,
    file_keys,
    grid_keys,
    match_videos,
    stated_rates,
)
from .outputs import (
    ANNOTATIONS,
    CONFIG,
    EARLIER_ANNOTATIONS,
    FEATURES,
    RUNS,
    check_outputs,
    check_same_classes,
    check_same_features,
    write_project,
)
from .recordings import find_recordings, recording_store
from .sensors import Clock
from .settings import project_settings
from .sides import earlier_sides, report_split
from .tuning import tuning_recipe

if TYPE_CHECKING:
    from ..engine.checkpoints import Checkpoint

log = logging.getLogger(__name__)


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
    clock: Clock = field(default_factory=Clock)
    device: str | None = None  # of the extractor
    float32: bool = False
    train_extractor: bool = False


@dataclass(frozen=True)
class Outcome:
    checks: CheckResult
    config: Path
    kept_config: bool  # it may hold a user's edits, so only the annotations were written


def initialise(request: Request) -> Outcome:
    """Write `config.yaml` and `annotations.json`, but only if the data passes every check. No edit is lost."""
    out = request.out
    kept = check_outputs(out)
    checkpoint, tuned = _checkpoint(request)
    own_files = [out / ANNOTATIONS, out / EARLIER_ANNOTATIONS]
    earlier = kept or tuned
    reading = replace(request.reading, classes=earlier.dataset.classes) if earlier else request.reading
    collector = collect_annotations(request.annotations, reading, ignored=own_files)
    if collector.predictions:
        log.warning(
            "Taking a model's events as labels, though nobody has corrected them: "
            f"{first_few(list(map(str, collector.predictions)))}. If you did, save or export your corrections."
        )
    folders, videos, recordings = request.features, [], None
    if request.videos:
        videos = match_videos(collector, request.videos, request.skip_missing)
    else:
        recordings = find_recordings(collector, folders, request.sampling, request.clock, earlier)
        files = {} if recordings else file_keys(collector, folders)
        check_feature_places(collector, folders[0])
    annotations = _classified(collector, out, kept, checkpoint)
    groups = collector.groups if request.reading.split_by else None
    before = earlier_sides(out / ANNOTATIONS, out / RUNS, checkpoint).spelt_like(annotations.videos)
    if videos:
        choose_split(annotations, groups, before=before)  # so that a fault shows before the long wait
        folders = [out / FEATURES]
        if tuned is None:
            settings = settings_for_folder(folders[0], request.device, vars(request.sampling))
        else:
            settings = checkpoint_extractor(request.sampling, tuned)
        extract(videos, folders[0], settings, request.skip_missing, device=request.device, float32=request.float32)
        files = file_keys(collector, folders)

    if recordings:
        files = recordings.config_keys(annotations, request.sampling, request.clock, earlier)
        store = recording_store(files)
    else:
        store = FeatureStore(files["feat_folder"], files.get("file_prefix"), files.get("file_ext", ""))
    records = manifest.videos if (manifest := read_manifest(folders[0])) else {}
    absent = absent_videos(store, list(annotations.videos), request.skip_missing)
    ids = [key for key in annotations.videos if key not in absent]
    copies = find_copies(store, ids, records)
    split = choose_split(annotations, groups, request.val_share, request.seed, absent, copies, before)
    report_split(split, before, copies, request.seed)
    rates = stated_rates(store, ids)
    annotations = _as_extracted(split.annotations, records, rates)
    present = replace(annotations, videos={key: annotations.videos[key] for key in ids})
    features = files if recordings else files | grid_keys(present, folders, request.sampling, tuned, rates)

    values = _config_values(request, annotations, split, features, checkpoint, tuned)
    cfg = validate(Config, values, "the new config")
    if kept is not None:
        check_same_features(out, kept, cfg)
    checks = check_config(kept or cfg, annotations)
    _check_playlists(collector, checks)
    refuse(checks.problems, limit=None)
    if len(folders) == 1 and folders[0].resolve().is_relative_to(out.resolve()):  # so that the folder can be moved
        values["dataset"]["feat_folder"] = folders[0].resolve().relative_to(out.resolve()).as_posix()
    write_project(out, annotations, None if kept else config_text({"root": ".", **values}))
    return Outcome(checks, out / CONFIG, kept_config=kept is not None)


def _check_playlists(collector: Collector, checks: CheckResult) -> None:
    """BORIS's older exports name only the files in which something happened, though times count from the first file."""
    for dataset in checks.datasets:
        last_row = max((grid.window / grid.fps + grid.step_seconds for grid in dataset.grids), default=0)
        for key, duration in dataset.durations.items():
            played = collector.played_lengths.get(key, 0)
            slack = 2 + 0.01 * duration + last_row
            if played > duration + slack:
                raise TadkitError(
                    f"{collector.path}: the total length of the observation of '{key}' is {played:g} s, but that video "
                    f"lasts {duration:.5g} s. If other files were played before it, the times are not this video's: "
                    "give the .boris project instead. Otherwise check the video, or the fps and stride."
                )


def _config_values(
    request: Request,
    annotations: Annotations,
    split: Split,
    features: dict[str, Any],
    checkpoint: Checkpoint | None,
    tuned: Config | None,
) -> dict[str, Any]:
    """The content of the new config. `features` are the keys under `dataset` that describe the feature files."""
    values: dict[str, Any] = {
        "dataset_name": tuned.dataset_name if tuned and tuned.dataset.force_upsampling else "thumos",
        "train_split": split.training,
        "val_split": split.validation,
        "output_folder": RUNS,
        "dataset": {
            "json_file": ANNOTATIONS,
            **features,
            "num_classes": len(annotations.classes),
            "classes": annotations.classes,
        },
    }
    if request.skip_missing:
        values["dataset"]["missing_features"] = "skip"
    weights = checkpoint.path.resolve() if checkpoint else None
    for section, settings in project_settings(values, annotations, weights, tuned).items():
        if isinstance(settings, dict):
            values.setdefault(section, {}).update(settings)
        else:
            values[section] = settings
    if tuned is not None and tuned.dataset.train_extractor.enabled:
        values["dataset"]["train_extractor"] = tuned.dataset.train_extractor.model_dump(exclude_defaults=True)
    elif request.train_extractor:
        values["dataset"]["train_extractor"] = tuning_recipe(values["opt"]["learning_rate"], request.device)
    if split.on_test:
        log.info("The held-out videos are a test set, so validation during training is off.")
        values["train_cfg"]["val_every"] = 0
    return values


def _checkpoint(request: Request) -> tuple[Checkpoint | None, Config | None]:
    if request.checkpoint is None:
        return None, None
    from ..engine.checkpoints import load_checkpoint

    checkpoint = load_checkpoint(request.checkpoint)
    if (config := checkpoint.config or request.checkpoint_config) is None:
        raise TadkitError(f"{checkpoint.path}: ActionFormer's checkpoints hold no config. Give it with --config.")
    return checkpoint, config


def _classified(collector: Collector, out: Path, kept: Config | None, checkpoint: Checkpoint | None) -> Annotations:
    """The annotations with only the classes in use, spelt as the config that is kept or the checkpoint has them."""
    annotations = collector.finish()
    if kept is not None:
        annotations = as_configured(annotations, kept.dataset)
    elif checkpoint is not None:  # its classifier's rows are taken over by name
        annotations = spelt_like(annotations, checkpoint.classes or ())
    if not (classes := used_classes(annotations)):
        raise TadkitError(
            f"{annotations.path}: no video has a segment. Label some events, each with a start and an end. For point "
            "events, add --point-length."
        )
    if kept is not None:
        check_same_classes(out, kept, classes)
        classes = tuple(kept.dataset.classes or classes)
    annotations = relabelled(annotations, classes)
    return Annotations(annotations.videos, classes, annotations.path)  # other spellings are of no further use


def _as_extracted(annotations: Annotations, records: dict[str, VideoRecord], rates: dict[str, float]) -> Annotations:
    """The durations and frame rates that extraction recorded replace those in the file."""
    videos = {
        key: replace(video, duration=records.get(key, video).duration, fps=rates.get(key, video.fps))
        for key, video in annotations.videos.items()
    }
    return replace(annotations, videos=videos)
