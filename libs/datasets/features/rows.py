"""One video's features on the model's time grid: joined along channels, then thinned or resized."""

from collections.abc import Sequence

import numpy as np

from ...config import Config
from ...config.dataset import DatasetConfig
from ...errors import TadkitError
from ...structures import TimeGrid
from .arrays import StoredArray, in_memory, reading

MAX_ROW_GAP = 2  # between joined files: optical flow needs one frame more than RGB, so it can be a row shorter

MAX_LENGTH_RATIO = 1.5


class VideoFeatures:
    """`length` rows of `width` channels that lie on `grid`. Nothing is read until `read` is called.

    `fps` and `duration` (seconds) describe the video. `dataset.default_fps` overrides `fps`, as in ActionFormer;
    without a duration, the video ends where its last row does.
    """

    def __init__(
        self, parts: Sequence[StoredArray], cfg: Config, fps: float | None = None, duration: float | None = None
    ) -> None:
        data = cfg.dataset
        self.parts = tuple(parts)
        self.name = " + ".join(part.name for part in parts)
        self.width = data.width
        self.stored_length = rows = joined_length(parts, data.width)
        fps = data.default_fps or fps
        resize = cfg.resizes_rows
        self._step = cfg.keep_every
        self.length = data.max_seq_len if resize else -(-rows // self._step)
        self._resized = resize and rows != self.length
        half = all(part.dtype.str[1:] == "f2" for part in parts) and not self._resized
        self.dtype = np.dtype(np.float16 if half else np.float32)

        if data.feat_stride <= 0:
            if not duration:
                raise TadkitError(f"{self.name}: its rows are spread over the video, so give the video's duration.")
            fps = fps or 1.0  # it cancels
            stride = window = duration * fps / self.length
        else:
            if not fps:
                raise TadkitError(f"{self.name}: the video's frame rate is unknown. Give it, or dataset.default_fps.")
            frames = (rows - 1) * data.feat_stride + data.num_frames
            duration = duration or frames / fps
            stride = frames / self.length if resize else data.feat_stride * self._step
            window = stride if resize else data.num_frames
        self.grid = TimeGrid(fps, stride, window, duration)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Rows [start, stop), cut to the video, as a new C-contiguous (rows, width) array of `dtype`. Thread-safe."""
        start, stop, _ = slice(start, stop).indices(self.length)
        if stop <= start:
            return np.zeros((0, self.width), self.dtype)
        if not self._resized:
            return self.read_stored(start * self._step, (stop - 1) * self._step + 1, self._step)
        # Linear interpolation between the centres of the rows, as PyTorch's with align_corners=False.
        last = self.stored_length - 1
        position = np.clip((np.arange(start, stop) + 0.5) * self.stored_length / self.length - 0.5, 0, last)
        below = position.astype(np.int64)
        above = np.minimum(below + 1, last)
        first = int(below[0])
        rows = self.read_stored(first, int(above[-1]) + 1)
        low, out = rows[below - first], rows[above - first]
        out -= low
        out *= (position - below).astype(np.float32)[:, None]
        out += low
        return out

    def read_stored(self, start: int, stop: int, step: int = 1) -> np.ndarray:
        """Rows as the files count them, joined and checked."""
        blocks = []
        for part in self.parts:
            with reading(part.name), np.errstate(over="ignore", invalid="ignore"):
                block = np.ascontiguousarray(part.read(start, stop)[::step], self.dtype)
            if not _all_finite(block):
                row = start + step * int(np.argmin(np.isfinite(block).all(axis=1)))
                raise TadkitError(f"{part.name}: row {row} holds NaN or an infinite value. Extract this video again.")
            blocks.append(block)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)


def wrap_features(
    array: np.ndarray, cfg: Config, *, fps: float | None = None, duration: float | None = None, name: str = "features"
) -> VideoFeatures:
    """Treat a (rows, channels) array in memory like a feature file. The array is never changed."""
    return VideoFeatures([in_memory(np.asarray(array), name)], cfg, fps, duration)


def joined_length(parts: Sequence[StoredArray], width: int) -> int:
    """The rows that all parts have, once it is certain that they fit together and give `width` channels."""
    lengths, widths = zip(*(part.shape for part in parts), strict=True)
    if sum(widths) == width and max(lengths) - min(lengths) <= MAX_ROW_GAP:
        return min(lengths)
    name, shapes = " + ".join(part.name for part in parts), " + ".join(str(part.shape) for part in parts)
    if sum(widths) == width:
        raise TadkitError(f"{name}: the shapes {shapes} differ in their rows. Extract them with the same stride.")
    if sum(lengths) == width:
        raise TadkitError(f"{name}: the shape {shapes} is (channels, rows). Transpose it to (rows, {width}).")
    raise TadkitError(
        f"{name}: the shape {shapes} has {sum(widths)} channels, but dataset.input_dim is {width}. "
        "Use features from the extractor that the config is for, or change input_dim."
    )


def _all_finite(block: np.ndarray) -> bool:
    if block.dtype == np.float16:  # NumPy has no fast isfinite for halves; an exponent of all ones is inf or NaN
        return bool((block.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    return bool(np.isfinite(block).all())


def length_problem(video: VideoFeatures, settings: DatasetConfig) -> str | None:
    """Why the rows cannot belong to a video of this duration. Extractors differ by a few rows, which is accepted."""
    stride, window, fps = settings.feat_stride, settings.num_frames, video.grid.fps
    rows, frames = video.stored_length, video.grid.duration * fps
    span = (rows - 1) * stride + window
    if (
        stride <= 0
        or abs(span - frames) <= max(window, stride)
        or 1 / MAX_LENGTH_RATIO <= span / frames <= MAX_LENGTH_RATIO
    ):
        return None
    fitting = (frames - window) / max(rows - 1, 1)
    hint = f"A stride of {round(fitting) or round(fitting, 2)} would fit. " if rows > 1 and fitting > 0 else ""
    return (
        f"{video.name}: its {rows} rows span {span / fps:.4g} s at {fps:g} fps and stride {stride:g}, but the video "
        f"lasts {video.grid.duration:.5g} s. {hint}Check dataset.feat_stride and the fps, or extract it again."
    )
