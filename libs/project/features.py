"""For `tadkit init`: from a folder of videos or of features to the config keys that describe the features."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config import Config
from ..config.dataset import ExtractorConfig
from ..datasets.features.naming import FPS_ENDING, discover_naming, stated_fps
from ..datasets.features.spec import FeatureSpec
from ..datasets.features.store import FeatureStore
from ..errors import TadkitError, first_few
from ..formats.annotations.collector import Collector
from ..structures import Annotations
from ..video import extract_videos, find_videos, read_manifest, resolve_settings
from .places import check_places

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sampling:
    """What the user says about the features. `stride` and `window` are in frames at `fps`."""

    model: str | None = None
    fps: float | None = None
    stride: int | None = None
    window: int | None = None
    size: int | None = None


def match_videos(collector: Collector, paths: Sequence[Path], skip_missing: bool) -> list[Path]:
    """The files of the annotated videos. Their ids are respelt to match the files."""
    files = {path.stem: path for path in find_videos(paths)}
    collector.respell(files)
    check_places(collector.folders, files, paths)
    missing = [key for key in collector.ids if key not in files]
    if missing and (not skip_missing or missing == collector.ids):
        raise TadkitError(
            f"{paths[0]}: lacks {len(missing)} of the annotated videos: {first_few(missing, 10)}. It holds "
            f"{first_few(list(files), 3)}. Add them, correct their names, or pass --skip-missing."
        )
    if unused := sorted(set(files) - set(collector.ids)):
        log.info(
            f"Not annotated, so left out: {first_few(unused)}. A row with only its name marks a video without events."
        )
    return [files[key] for key in collector.ids if key in files]


def check_feature_places(collector: Collector, folder: Path) -> None:
    """Refuse the features of namesakes: by where their videos were, if that is recorded, or else by their folder."""
    records = manifest.videos if (manifest := read_manifest(folder)) else {}
    sources = {key: Path(record.source) for key, record in records.items() if Path(record.source).is_absolute()}
    if sources:
        with suppress(ValueError):  # videos on several drives have no common folder
            common = Path(os.path.commonpath([source.parent for source in sources.values()]))
            check_places(collector.folders, sources, [common])
    elif folder.is_dir():
        check_places(collector.folders, {key: folder / key for key in collector.ids}, [folder])


def checkpoint_extractor(sampling: Sampling, tuned: Config) -> ExtractorConfig:
    """`tuned` is the config of the checkpoint to fine-tune, whose extractor is the only right one."""
    stated = {key: value for key, value in vars(sampling).items() if value is not None}
    if tuned.dataset.extractor is None:
        raise TadkitError(
            "The checkpoint's features were not made by `tadkit extract`. Make them alike; use --features."
        )
    settings = resolve_settings(**tuned.dataset.extractor.model_dump(exclude={"trained"}) | stated)
    trained = FeatureSpec(extractor=tuned.dataset.extractor)
    _agree(trained, FeatureSpec(extractor=settings), "the checkpoint", "the options")
    return settings


def extract(
    videos: list[Path],
    folder: Path,
    settings: ExtractorConfig,
    skip_missing: bool,
    *,
    device: str | None,
    float32: bool,
) -> None:
    failures = extract_videos(videos, folder, settings, device=device, float32=float32).failures
    if stale := [key for key in failures if (folder / f"{key}.npy").exists()]:  # skipping would train on those files
        raise TadkitError(
            f"{folder}: holds features for {first_few(stale)} that may not be those of these videos. See above."
        )
    if failures and (not skip_missing or len(failures) == len(videos)):
        raise TadkitError(
            f"no features for {first_few(list(failures))}. Mend these and run again, or pass --skip-missing."
        )


def file_keys(collector: Collector, folders: Sequence[Path]) -> dict[str, Any]:
    """`feat_folder`, `file_prefix`, `file_ext` and `input_dim`. The videos' ids are respelt to match the files."""
    if absent := [folder for folder in folders if not folder.exists()]:
        raise TadkitError(f"{absent[0]}: no such folder of features. Check the path.")
    naming = discover_naming(folders[0], collector.ids)
    collector.respell(naming.ids)
    store = FeatureStore(list(map(str, folders)), naming.prefix, naming.extensions)
    keys = {
        "feat_folder": [str(folder.resolve()) for folder in folders],
        "file_prefix": naming.prefix,
        "file_ext": naming.extensions if folders[0].is_dir() else None,
        "input_dim": _width(store, [key for key in collector.ids if not store.missing(key)] or collector.ids),
    }
    return {
        key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in keys.items() if value
    }


def _width(store: FeatureStore, ids: list[str]) -> int:
    """The most common one, so that one damaged or transposed file is named as the odd one out."""
    opened = []
    for key in ids[:: len(ids) // 64 + 1]:  # a sample of at most 64
        with suppress(TadkitError):
            opened.append(store.open(key))
    if not opened:
        store.open(ids[0])  # raises, with the cause
    first, *others = (parts[0] for parts in opened)
    odd = [part for part in others if part.shape != first.shape]
    if odd and all(part.shape[0] == first.shape[0] for part in odd):
        raise TadkitError(
            f"{first.name} has the shape {first.shape} and {odd[0].name} has {odd[0].shape}. If that is (channels, "
            "rows), transpose the files to (rows, channels). Otherwise make them all with one extractor."
        )
    return Counter(sum(part.shape[1] for part in parts) for parts in opened).most_common(1)[0][0]


def absent_videos(store: FeatureStore, ids: Sequence[str], skip_missing: bool) -> set[str]:
    absent = [key for key in ids if store.missing(key)]
    if absent and not skip_missing:
        raise TadkitError(
            f"{store.missing(absent[0])[0]}: not found. {len(absent)} of {len(ids)} videos lack features: "
            f"{first_few(absent, 10)}. Add them, correct their names, or pass --skip-missing."
        )
    return set(absent)


def stated_rates(store: FeatureStore, ids: Iterable[str]) -> dict[str, float]:
    """The frame rates that are stored beside these videos' features."""
    return {key: fps for key in ids if (fps := stated_fps(Path(store.folders[0]), store.prefix + key))}


def grid_keys(
    annotations: Annotations,
    folders: Sequence[Path],
    sampling: Sampling,
    tuned: Config | None,
    rates: Mapping[str, float],
) -> dict[str, Any]:
    """The time grid, never guessed: from the manifest, the options, the checkpoint and `rates`, which must agree.

    `annotations` has the videos that have features, and `rates` the `stated_rates`, which are their `fps` too.
    """
    spec = FeatureSpec(sampling.fps, sampling.stride, sampling.window)
    if manifest := read_manifest(folders[0]):
        made = FeatureSpec.of_extractor(manifest.extractor)
        _agree(made, spec, str(folders[0]), "the options")
        spec = made if len(folders) == 1 else replace(made, extractor=None)
    if tuned is not None:
        trained = FeatureSpec.of_dataset(tuned.dataset)
        _agree(trained, spec, "the checkpoint", str(folders[0]))
        spec = spec.completed_by(trained)
    if spec.stride is not None and spec.stride <= 0:  # the rows are spread over each video
        return spec.as_keys()

    lacking = []
    if spec.fps:
        if odd := [key for key, rate in rates.items() if spec.differences(FeatureSpec(fps=rate))]:
            remedy = "Leave out --fps, or extract" if tuned is None else "Extract"
            raise TadkitError(
                f"{folders[0]}: the {FPS_ENDING} file of '{odd[0]}' says {rates[odd[0]]:g} frames a second, not "
                f"{spec.fps:g}. {remedy} the features at {spec.fps:g}."
            )
    elif len(rates) == len(annotations.videos) and len(set(rates.values())) == 1:
        spec = replace(spec, fps=next(iter(rates.values())))
        log.info(f"Taking {spec.fps:g} frames a second from the {FPS_ENDING} files.")
    elif all(video.fps for video in annotations.videos.values()):
        log.info(f"Taking each video's fps from {f'its {FPS_ENDING} file' if rates else annotations.path}.")
    else:
        lacking.append("--fps")
    if spec.stride is None:
        lacking.append("--stride")
    if spec.window is None:
        lacking.append("--window")
    if lacking:
        raise TadkitError(
            f"{folders[0]}: the files do not say where their rows lie in time. Add {', '.join(lacking)}: row i covers "
            "WINDOW frames from frame i * STRIDE on, at FPS frames a second."
        )
    return spec.as_keys()


def _agree(first: FeatureSpec, second: FeatureSpec, first_name: str, second_name: str) -> None:
    if lines := first.differences(second):
        raise TadkitError(
            f"The feature settings differ, {first_name} -> {second_name}: {'; '.join(lines)}. Use the same settings."
        )
