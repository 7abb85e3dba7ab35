"""From video files to feature rows. Torch and the `video` extra are imported only when a model is loaded."""

from ..formats.manifest import MANIFEST, Manifest, VideoRecord, read_manifest
from .extractor import Extractor
from .folders import Extraction, extract_videos
from .presets import DEFAULT_MODEL, PRESETS, describe, resolve_settings, settings_for_folder
from .sources import BadVideo, find_videos

__all__ = [
    "DEFAULT_MODEL",
    "MANIFEST",
    "PRESETS",
    "BadVideo",
    "Extraction",
    "Extractor",
    "Manifest",
    "VideoRecord",
    "describe",
    "extract_videos",
    "find_videos",
    "read_manifest",
    "resolve_settings",
    "settings_for_folder",
]
