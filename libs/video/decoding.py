"""Sampling the pictures of a video by time, as a player would show them."""

import heapq
import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from .completeness import lacks_its_end, stated_seconds
from .sources import BadVideo

# Only containers that hold their own pictures. Playlists and scripts (HLS, DASH, concat) name other files and URLs.
# The decoder is handed an open file and is allowed no protocol, so it cannot open anything itself.
CONFINED = {"format_whitelist": "asf,avi,dv,flv,matroska,mov,mpeg,mpegts,mxf,ogg", "protocol_whitelist": "none"}
MAX_PIXELS = 8192 * 8192
MAX_GAP_SECONDS = 3600
REORDERED_FRAMES = 16  # the most that H.264 allows
TIE_SECONDS = 1e-3  # Matroska rounds timestamps to this
# Seconds before the target that a seek aims at, in turn: a key frame may be shown later than the index says.
_SEEK_LEADS = (0.0, 2.0, math.inf)
CONVERT = "Copy it again, or convert it with: ffmpeg -i VIDEO fixed.mp4"


class Sampler:
    """Gives sample k = 0, 1, ...: the picture on screen at (k + 0.5) / fps seconds, upright, as (size, size, 3) RGB.

    Samples [a, b) are thus centred at (a + b) / 2 / fps. The whole picture is scaled, since a crop would hide whatever
    happens at the sides. There is at least one sample, and `duration` is known after the last.

    It starts at sample `first`, and takes each `delay` seconds later than that grid says.
    """

    def __init__(self, path: Path, fps: float, size: int, first: int = 0, delay: float = 0.0) -> None:
        self.path, self.fps, self.size = path, fps, size
        self.first, self.delay = first, delay
        self.duration = 0.0

    def __iter__(self) -> Generator[np.ndarray]:
        if not self.path.is_file():
            raise BadVideo(f"{self.path}: there is no such video file. Check the path.")
        try:
            for lead in _SEEK_LEADS:
                with self.path.open("rb") as file, self._open(file) as container:
                    stream = self._stream(container)
                    origin = _seek(container, stream, self._time(self.first) - lead)
                    with closing(self._decode(container, stream)) as frames:
                        opening = list(islice(frames, 1))
                        if origin is None or _starts_by(opening, origin + self._time(self.first)):
                            yield from self._sample(self._timeline(container, chain(opening, frames), origin))
                            return
        except av.FFmpegError as error:
            cause = f"decoding failed after {self.duration:.1f} s ({error.strerror})"
            raise BadVideo(f"{self.path}: {cause}. {CONVERT}") from None
        except OSError as error:
            raise BadVideo(f"{self.path}: cannot be read ({error.strerror}). Check the file.") from None

    def _open(self, file: BinaryIO) -> InputContainer:
        try:
            return av.open(file, "r", options={"max_pixels": str(MAX_PIXELS)}, container_options=CONFINED)
        except av.FFmpegError, OSError:
            cause = "this is not a whole video in a known container (MP4, MOV, MKV, AVI and the like)"
            raise BadVideo(f"{self.path}: {cause}. {CONVERT}") from None

    def _time(self, sample: int) -> float:
        return (sample + 0.5) / self.fps + self.delay

    def _sample(self, timeline: Iterator[tuple[av.VideoFrame, float]]) -> Iterator[np.ndarray]:
        scaler, count, frame = VideoReformatter(), self.first, None
        matrix: np.ndarray | None = None

        def convert(frame: av.VideoFrame) -> np.ndarray:
            assert matrix is not None
            return _upright(scaler.reformat(frame, self.size, self.size, "rgb24").to_ndarray(), matrix)

        for frame, until in timeline:
            matrix = _display_matrix(frame) if matrix is None else matrix
            picture = None
            while self._time(count) < until - TIE_SECONDS:
                picture = convert(frame) if picture is None else picture
                yield picture
                count += 1
            self.duration = max(self.duration, until)
        if frame is None or self.duration <= 0:
            raise BadVideo(f"{self.path}: no picture in it could be decoded. {CONVERT}")
        if count == self.first:
            yield convert(frame)

    def _timeline(
        self, container: InputContainer, frames: Iterator[av.VideoFrame], origin: float | None
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each frame, and the time at which it leaves the screen, in seconds on a player's clock."""
        is_avi = container.format.name == "avi"
        if container.start_time is not None and not is_avi:
            origin = container.start_time / av.time_base
        shown, since, until = None, 0.0, 0.0
        for frame, stamp in _timestamps(frames, REORDERED_FRAMES if is_avi else 0):
            origin = stamp if origin is None else origin
            time = until if stamp is None or origin is None else stamp - origin
            if shown is not None:
                if not -1 < time - since <= MAX_GAP_SECONDS:
                    raise BadVideo(f"{self.path}: its clock jumps from {since:.1f} s to {time:.1f} s. {CONVERT}")
                yield shown, time
            length = float(frame.duration * frame.time_base) if frame.duration and frame.time_base else 0.0
            length = length or (time - since if shown is not None else 1 / self.fps)
            shown, since, until = frame, time, time + min(length, MAX_GAP_SECONDS)
        if shown is not None:
            yield shown, until

    def _stream(self, container: InputContainer) -> av.VideoStream:
        films = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not films:
            raise BadVideo(f"{self.path}: the file has no video track. Is it the right file?")
        stream = next((film for film in films if film.disposition & av.stream.Disposition.default), films[0])
        if lacks_its_end(self.path, container):
            raise BadVideo(f"{self.path}: the file is cut off. {CONVERT}")
        if stream.codec_context is None:
            raise BadVideo(f"{self.path}: its codec is not supported. Export it again as H.264.")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise BadVideo(f"{self.path}: its pictures are over the limit of 8192 x 8192 pixels. Scale it down.")
        stream.codec_context.thread_type = "AUTO"
        return stream

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Generator[av.VideoFrame]:
        reached = 0.0
        for packet in container.demux():
            stamp = packet.pts if packet.pts is not None else packet.dts
            # A timecode track is one packet of full length.
            if stamp is not None and packet.stream is not None and packet.stream.type != "data":
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                yield from stream.decode(packet)
        stated = stated_seconds(container, stream)
        if reached < stated - max(1.0, 0.01 * stated):
            raise BadVideo(f"{self.path}: the file is cut off at {reached:.1f} s of {stated:.1f} s. {CONVERT}")


def _seek(container: InputContainer, stream: av.VideoStream, seconds: float) -> float | None:
    """Go to a key frame before that time, and give the timestamp of time 0. None if decoding starts at the top.

    Only containers that list their key frames are trusted. An AVI with reordered frames has no true timestamps.
    """
    kind = container.format.name.partition(",")[0]
    listed = kind in ("mov", "matroska") or (kind == "avi" and not stream.codec_context.has_b_frames)
    if seconds < 1 or not listed or container.start_time is None or stream.start_time is None or not stream.time_base:
        return None
    origin = float(stream.start_time * stream.time_base) if kind == "avi" else container.start_time / av.time_base
    with suppress(av.FFmpegError):  # a file that was written as a live stream may have no index
        container.seek(int((origin + seconds) / stream.time_base), stream=stream)
    return origin


def _starts_by(opening: list[av.VideoFrame], timestamp: float) -> bool:
    return any(frame.time is not None and frame.time <= timestamp for frame in opening)


def _timestamps(frames: Iterator[av.VideoFrame], depth: int) -> Iterator[tuple[av.VideoFrame, float | None]]:
    """Frames leave the decoder in display order, but AVI stamps them in stored order. `depth` > 0 sorts the stamps."""
    waiting: deque[av.VideoFrame] = deque()
    stamps: list[float] = []

    def oldest() -> tuple[av.VideoFrame, float | None]:
        frame = waiting.popleft()
        return frame, None if frame.time is None else heapq.heappop(stamps)

    for frame in frames:
        waiting.append(frame)
        if frame.time is not None:
            heapq.heappush(stamps, frame.time)
        if len(waiting) > depth:
            yield oldest()
    while waiting:
        yield oldest()


def _display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """[[a, b], [c, d]]: the stored pixel (x, y) is shown at (ax + cy, bx + dy), up to a scale and a shift."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _upright(picture: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    (a, b), (c, d) = matrix
    if abs(b) > abs(a):
        picture, a, d = picture.swapaxes(0, 1), c, b
    return picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
