"""A new video's features, from the cache or from an extractor that is loaded only once it is needed."""

import functools
import importlib.metadata
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ....config.dataset import ExtractorConfig
from ....errors import TadkitError
from ....files import sha256
from ....video import Extractor
from ....video.bfloat16 import cpu_has_bfloat16
from ....video.cache import ExtractedVideo, FeatureCache, cache_key
from ....video.model_files import model_version, require_extra
from ....video.sources import file_version
from ....video.tuning import TunedWeights

_DECIDING_PACKAGES = ("tadkit", "av", "torch", "timm", "transformers")


class CannotReadVideos(TadkitError):
    """A fault that every video would meet, such as an extractor that cannot be loaded."""


class VideoReader:
    def __init__(
        self, settings: ExtractorConfig, device: torch.device, *, float32: bool, tuned: TunedWeights | None = None
    ) -> None:
        self.settings = tuned.marked(settings) if tuned else settings
        self.device, self.float32, self.tuned = device, float32, tuned
        try:
            require_extra()
            self._cache = FeatureCache.from_environment()
        except TadkitError as error:
            raise CannotReadVideos(str(error)) from None
        self._extractor: Extractor | None = None
        self._loaded_version: str | None = None  # of the extractor's weights, which stay when their files change

    def read(self, path: Path) -> ExtractedVideo:
        if self._cache is None:
            return self._extract(path)
        try:
            version = file_version(path)
            content = sha256(path) if path.is_file() else None
        except OSError:
            return self._extract(path)  # which names the fault
        if (key := self._key(content)) and (video := self._cache.get(key)):
            return video
        video = self._extract(path)
        # Loading may have fetched newer weights, and a camera may still have been writing the file.
        with suppress(OSError):
            if (key := self._key(content)) and file_version(path) == version:
                self._cache.put(key, video)
        return video

    def _key(self, content: str | None) -> str | None:
        weights = model_version(self.settings.model) if self._extractor is None else self._loaded_version
        if content is None or weights is None:
            return None
        facts: dict[str, Any] = {
            "video": content,
            "settings": self.settings.model_dump(),
            "weights": weights,
            "arithmetic": [self.device.type, self.float32, cpu_has_bfloat16()],
            "packages": _package_versions(),
        }
        return cache_key(facts)

    def _load(self) -> Extractor:
        if self._extractor is None:
            model = self.settings.model
            before = model_version(model)
            try:
                self._extractor = Extractor(self.settings, self.device, float32=self.float32, tuned=self.tuned)
            except TadkitError as error:
                raise CannotReadVideos(str(error)) from error
            after = model_version(model)
            changed_meanwhile = Path(model).is_dir() and before != after
            self._loaded_version = None if changed_meanwhile else after
        return self._extractor

    def _extract(self, path: Path) -> ExtractedVideo:
        extractor = self._load()
        with (
            closing(extractor.read(path)) as video,
            tqdm(desc=path.name, unit=" s of video", unit_scale=True, leave=False, disable=None) as bar,
        ):
            features = on_disk(extractor.rows(video, bar))
        return ExtractedVideo(features, video.sampler.duration)


def on_disk(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Blocks of rows, joined in a temporary file, since a day of video gives gigabytes."""
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(block.tobytes())
        file.flush()
        return np.memmap(file, block.dtype, "r").reshape(-1, block.shape[1])


@functools.cache
def _package_versions() -> dict[str, str]:
    versions = {}
    for name in _DECIDING_PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):  # tadkit may run from its folder
            versions[name] = importlib.metadata.version(name)
    return versions
