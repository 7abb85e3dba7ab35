"""Filling a folder with the features of many videos, so that the work can stop and resume."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..config.dataset import ExtractorConfig
from ..errors import TadkitError
from ..files import locked, sha256
from ..formats.manifest import MANIFEST, Manifest, VideoRecord, read_manifest
from ..prefetch import open_ahead
from .extractor import Extractor
from .feature_files import is_as_recorded, save_features
from .presets import DEFAULT_MODEL, PRESETS, describe
from .sources import BadVideo, find_videos

if TYPE_CHECKING:
    from .tuning import TunedWeights

log = logging.getLogger(__name__)

# The manifest is rewritten whole. Waiting this many times as long as the last save took keeps the total cost linear.
WORK_PER_SAVE = 100


@dataclass
class Extraction:
    """What became of the videos that were asked for, by id."""

    videos: dict[str, VideoRecord] = field(default_factory=dict)  # all that have features now
    skipped: list[str] = field(default_factory=list)  # those of them that had features already
    failures: dict[str, str] = field(default_factory=dict)  # messages
    width: int = 0  # 0 if no video has features


def extract_videos(
    paths: Iterable[str | Path],
    out: Path,
    settings: ExtractorConfig,
    *,
    device: str | None = None,
    float32: bool = False,
    tuned: TunedWeights | None = None,
) -> Extraction:
    """Write `<id>.npy` and the manifest for these files and folders. A bad video is logged and left out.

    `device`, `float32` and `tuned` are those of `Extractor`.
    """
    settings = tuned.marked(settings) if tuned else settings
    videos, result = find_videos(paths), Extraction()
    busy = TadkitError(f"{out}: another extraction is writing here. Wait for it, or choose another folder.")
    with locked(out / ".lock", busy):  # two runs would each drop the other's videos from the manifest
        manifest = _existing_manifest(out, settings)
        pending = []
        for path in videos:
            with _noting_failure(path, result):
                if manifest and (record := _finished(path, out, manifest)):
                    result.videos[path.stem] = manifest.videos[path.stem] = record
                    result.skipped.append(path.stem)
                else:
                    pending.append(path)
        if pending:
            extractor = Extractor(settings, device, float32=float32, tuned=tuned)
            manifest = manifest or Manifest(extractor=settings, width=extractor.width, videos={})
            if manifest.width != extractor.width:
                cause = f"its features have width {manifest.width}, but {settings.model} now gives {extractor.width}"
                raise TadkitError(f"{out}: {cause}. Choose another folder.")
            _extract(pending, out, extractor, manifest, result)
        elif manifest:
            manifest.save(out)  # videos may have moved
    result.width = manifest.width if manifest and result.videos else 0
    return result


def _extract(paths: list[Path], out: Path, extractor: Extractor, manifest: Manifest, result: Extraction) -> None:
    settings = extractor.settings
    log.info("Extracting on %s in %s with %s", str(extractor.device).upper(), extractor.precision, describe(settings))
    if extractor.device.type == "cpu" and settings.model == PRESETS[DEFAULT_MODEL].model and not settings.trained:
        log.info("Without a GPU, --model resnet18 is much faster.")
    manifest.save(out)
    next_save = 0.0
    try:
        with (
            closing(open_ahead(extractor.read, paths)) as readings,
            tqdm(unit=" s of video", disable=None, unit_scale=True) as bar,
        ):
            for number, (path, reading) in enumerate(zip(paths, readings, strict=True), 1):
                bar.set_description(f"{number}/{len(paths)} {path.name}", refresh=False)
                with _noting_failure(path, result):
                    source, digest, features = _identify(path), sha256(path), out / f"{path.stem}.npy"
                    rows = save_features(features, extractor.rows(reading, bar), manifest.videos.get(path.stem))
                    duration = round(reading.sampler.duration, 6)
                    record = VideoRecord(
                        duration=duration, rows=rows, sha256=digest, features_sha256=sha256(features), **source
                    )
                    result.videos[path.stem] = manifest.videos[path.stem] = record
                if (start := time.monotonic()) >= next_save:
                    manifest.save(out)
                    next_save = start + WORK_PER_SAVE * (time.monotonic() - start)
    finally:
        manifest.save(out)


def _existing_manifest(out: Path, settings: ExtractorConfig) -> Manifest | None:
    manifest = read_manifest(out)
    if manifest is None and any(out.glob("*.npy")):
        raise TadkitError(f"{out}: it holds features of unknown settings (no {MANIFEST}). Choose another folder.")
    if manifest and not manifest.videos and not any(out.glob("*.npy")):
        return None
    if manifest and manifest.extractor != settings:
        raise TadkitError(
            f"{out}: its features were made with other settings. Use those, or choose another folder.\n"
            f"  in the folder: {describe(manifest.extractor)}\n"
            f"  asked for:     {describe(settings)}"
        )
    return manifest


def _finished(path: Path, out: Path, manifest: Manifest) -> VideoRecord | None:
    """The video's record, if the folder has whole features of this very content. Another video's id is refused."""
    record, features = manifest.videos.get(path.stem), out / f"{path.stem}.npy"
    if record is None or not features.is_file():
        return None
    moved = record.model_copy(update=_identify(path))
    if moved == record or (moved.size == record.size and sha256(path) == record.sha256):
        is_whole = features.stat().st_size > 4 * record.rows * manifest.width
        return moved if is_whole else None
    if moved.source != record.source and is_as_recorded(features, record):
        raise BadVideo(
            f"{path}: in {out}, the id '{path.stem}' belongs to another video, which was at {record.source}. "
            f"Rename this one or, if it is to take the other's place, delete {features}."
        )
    return None


def _identify(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise BadVideo(f"{path}: there is no such video file. Check the path.")
    source, status = str(path.resolve()), path.stat()
    if any("\ud800" <= letter <= "\udfff" for letter in source + path.name):
        raise BadVideo(f"{str(path)!a}: the path is not valid Unicode. Rename the file or its folder.")
    return {"source": source, "size": status.st_size, "mtime_ns": status.st_mtime_ns}


@contextmanager
def _noting_failure(path: Path, result: Extraction) -> Iterator[None]:
    """Faults of the output folder are not caught here: `atomic_path` has made plain TadkitErrors of them."""
    try:
        yield
    except BadVideo as error:
        message = str(error)
    except OSError as error:
        message = f"{path}: cannot be read ({error.strerror}). Check the file."
    else:
        return
    result.failures[path.stem] = message
    log.warning("%s", message)
