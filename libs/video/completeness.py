"""Telling that a video file was cut off. Such a file mostly decodes without an error, and only seems shorter."""

import os
import struct
import uuid
from pathlib import Path

import av
from av.container import InputContainer

_AVI_UNKNOWN_LENGTH = 2**30  # the count of frames that FFmpeg writes when it cannot go back to the header
_ASF_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_ASF_FIELDS = struct.Struct("<40xQ40xI")  # of that object: the file's size, and flags
_ASF_BROADCAST = 1  # the flag for a size that is not valid
_OGG_LAST_PAGE = 4  # a flag in the sixth byte of a page
_SEARCHED_BYTES = 2**16  # an Ogg page is never longer


def stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """The length that the header gives, or 0."""
    seconds = (container.duration or 0) / av.time_base
    if container.format.name != "avi" or not stream.time_base:
        return seconds
    if stream.frames >= _AVI_UNKNOWN_LENGTH:
        return 0.0
    # FFmpeg scales the duration of an AVI down to the bytes that are left, but not its count of frames.
    return max(seconds, float(stream.frames * stream.time_base))


def lacks_its_end(path: Path, container: InputContainer) -> bool:
    """For WMV and Ogg, of which FFmpeg reports no length but that of the part that is left."""
    if container.format.name == "asf":
        return _asf_is_short(path)
    if container.format.name == "ogg":
        return _ogg_is_short(path)
    return False


def _asf_is_short(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_SEARCHED_BYTES)
    start = header.find(_ASF_PROPERTIES)
    if not 0 <= start <= len(header) - _ASF_FIELDS.size:
        return False
    size, flags = _ASF_FIELDS.unpack_from(header, start)
    return not flags & _ASF_BROADCAST and path.stat().st_size < 0.99 * size


def _ogg_is_short(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-min(_SEARCHED_BYTES, path.stat().st_size), os.SEEK_END)
        last_page = file.read().rpartition(b"OggS\0")[2]
    return not last_page or not last_page[0] & _OGG_LAST_PAGE
