"""The video that a file of events links to."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ....formats.events import Media
from ....names import VIDEO_SUFFIXES
from .finding import Input


def video_file(item: Input) -> Path | None:
    """The input itself or, for features and pose tracks, a video of its name beside them."""
    if item.is_video:
        return item.paths[0].absolute()
    endings = (ending for suffix in sorted(VIDEO_SUFFIXES) for ending in (suffix, suffix.upper()))
    with suppress(OSError):  # the name may be too long for a file
        for ending in endings:
            if (file := item.paths[0].parent / f"{item.id}{ending}").is_file():
                return file.absolute()
    return None


def with_frame_rate(media: Media) -> Media:
    """With the rate in the video's header, if it can be read. It is seldom the rate that an extractor sampled."""
    if media.file is None:
        return media
    try:
        import av

        from ....video.decoding import CONFINED
    except ImportError:  # the `video` extra is not needed for features
        return media
    with suppress(av.FFmpegError, OSError, IndexError), media.file.open("rb") as file:
        with av.open(file, "r", container_options=CONFINED) as container:
            rate = container.streams.video[0].average_rate
        if rate:
            return replace(media, fps=float(rate))
    return media
