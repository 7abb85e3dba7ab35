"""`features.json`: how the features of a folder were made, and from which videos. No torch."""

from pathlib import Path

from pydantic import BaseModel, PositiveFloat, PositiveInt

from ..config import validate
from ..config.dataset import ExtractorConfig
from ..errors import TadkitError
from ..files import check_version, read_json, sha256, write_json

MANIFEST = "features.json"
FORMAT_VERSION = 1


class VideoRecord(BaseModel):
    duration: PositiveFloat  # seconds
    rows: PositiveInt
    # The video file. Its hash is compared only when one of the other three has changed.
    source: str = ""
    size: int = 0
    mtime_ns: int = 0
    sha256: str = ""
    features_sha256: str = ""  # of the .npy file as it was written

    def describes(self, video: Path) -> bool:
        """Whether that file has the content that was extracted."""
        status = video.stat()
        if status.st_size != self.size:
            return False
        return status.st_mtime_ns == self.mtime_ns or sha256(video) == self.sha256


class Manifest(BaseModel):
    format_version: PositiveInt = FORMAT_VERSION
    extractor: ExtractorConfig
    width: PositiveInt
    videos: dict[str, VideoRecord]

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump())


def read_manifest(folder: str | Path) -> Manifest | None:
    """None if `tadkit extract` did not make this folder."""
    path = Path(folder) / MANIFEST
    if not path.exists():
        return None
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise TadkitError(f"{path}: `tadkit extract` did not write this file. Move it, or choose another folder.")
    check_version(path, version, FORMAT_VERSION)
    return validate(Manifest, content, path)
