"""One video's features on the model's time grid: joined along channels, then thinned or resized."""

import math
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from ...config import Config
from ...config.dataset import DatasetConfig
from ...errors import TadkitError
from ...structures import TimeGrid
from .arrays import StoredArray, in_memory, reading
from .gaps import Gaps
from .transforms import Array, InputStage, Scaling

MAX_ROW_GAP = 2  # between joined files: optical flow needs one frame more than RGB, so it can be a row shorter

MAX_LENGTH_RATIO = 1.5
BLOCK_VALUES = 2**21


class VideoFeatures:
    """`length` steps of `width` channels that lie on `grid`. Nothing is read until `read` is called.

    `fps` and `duration` (seconds) describe the video. `dataset.default_fps` overrides `fps`, as in ActionFormer;
    without a duration, the video ends where its last row does.

    Rows pass three stations. *Stored* rows are those of the files. *Source* rows are what is left after skipping or
    resizing. The input stage makes the detector's steps of those.
    """

    def __init__(
        self, parts: Sequence[StoredArray], cfg: Config, fps: float | None = None, duration: float | None = None
    ) -> None:
        data = cfg.dataset
        self.parts = tuple(parts)
        self.name = " + ".join(part.name for part in parts)
        self.stage = InputStage.of(cfg)
        self.stored_width, self.width = data.width, cfg.input_width
        self.stored_length = rows = joined_length(parts, data.width)
        self.source_length = data.max_seq_len if cfg.resizes_rows else math.ceil(rows / cfg.keep_every)
        self.length = math.ceil(self.source_length / self.stage.merge)
        self.block_rows = max(BLOCK_VALUES // self.stored_width, 2)  # to read at a time
        self.grid = self._grid(cfg, data.default_fps or fps, duration)
        self.filmed = parts[0].filmed
        self.is_derived = data.pose is not None
        self._keep_every = cfg.keep_every
        self._resized = cfg.resizes_rows and rows != self.source_length
        self._gaps: Gaps | None = None
        # A large offset, such as a GPS coordinate's, must be taken off before the digits under it are rounded away.
        self._dtype = np.result_type(np.float32, *(part.dtype for part in parts))
        if all(part.dtype.str[1:] == "f2" for part in parts) and not self._resized and self.stage.changes_nothing:
            self._dtype = np.dtype(np.float16)

    def _grid(self, cfg: Config, fps: float | None, duration: float | None) -> TimeGrid:
        data = cfg.dataset
        if data.feat_stride <= 0:
            if not duration:
                raise TadkitError(f"{self.name}: its rows are spread over the video, so give the video's duration.")
            fps = fps or 1.0  # it cancels
            stride = duration * fps / self.length
            return TimeGrid(fps, stride, stride, duration)
        if not fps:
            raise TadkitError(f"{self.name}: the video's frame rate is unknown. Give it, or dataset.default_fps.")
        frames = (self.stored_length - 1) * data.feat_stride + data.num_frames
        duration = duration or frames / fps
        if cfg.resizes_rows:
            return TimeGrid(fps, frames / self.length, frames / self.length, duration)
        window = data.num_frames + (self.stage.merge - 1) * data.feat_stride
        return TimeGrid(fps, data.feat_stride * cfg.rows_per_step, window, duration)

    @property
    def notes(self) -> dict[str, int]:
        """Counts of what was left out or filled in when the rows were made from pose tracks or a sensor's table."""
        return {note: count for part in self.parts for note, count in part.notes.items() if count}

    @property
    def filled_rows(self) -> int:
        """The stored rows that have a gap. It is 0 until a read has met the first."""
        return self._gaps.rows if self._gaps else 0

    def read(self, start: int = 0, stop: int | None = None, scaling: Scaling | None = None) -> np.ndarray:
        """Steps [start, stop), cut to the video, as a new C-contiguous (steps, width) array. Thread-safe.

        It is float32, or float16 if the files are and nothing is computed.
        """
        start, stop, _ = slice(start, stop).indices(self.length)
        stop = max(start, stop)
        if scaling is None and self.stage.changes_nothing:
            rows = self._read_source(start, stop) if stop > start else np.zeros((0, self.width), self._dtype)
            return rows if rows.dtype == np.float16 else rows.astype(np.float32, copy=False)
        if scaling is not None and self._dtype.itemsize <= 4:
            scaling = Scaling(scaling.centre.astype(np.float32), scaling.factor.astype(np.float32))
        steps, merge = np.empty((stop - start, self.width), np.float32), self.stage.merge
        block = max(self.block_rows // merge, 1)
        for first in range(start, stop, block):
            last = min(first + block, stop)
            rows = self.read_derived(first * merge, min(last * merge, self.source_length))
            with np.errstate(over="ignore"):  # an outlier that overflows is clipped like any other
                steps[first - start : last - start] = self.stage.finish(rows, scaling)
        return steps

    def read_derived(self, start: int, stop: int) -> np.ndarray:
        """Source rows with the channels that are standardised, in float32 or better."""
        first = max(start - 1, 0) if self.stage.add_rates else start
        rows = self._read_source(first, stop)
        if rows.dtype == np.float16:
            rows = rows.astype(np.float32)
        return self.stage.derive(rows)[start - first :]

    def stored_range(self, start: int, stop: int) -> tuple[int, int]:
        """The stored rows that steps [start, stop) are made of."""
        return self._stored_range(*self._source_range(start, stop))

    def steps_from(self, stored: Array, start: int, stop: int, scaling: Scaling | None, xp: ModuleType) -> Array:
        """What `read` would give if the `stored_range` of these steps held other rows, such as a tensor's."""
        first, last = self._source_range(start, stop)
        rows = self._resize(stored, first, last, xp) if self._resized else stored[:: self._keep_every]
        return self.stage.finish(self.stage.derive(rows, xp)[start * self.stage.merge - first :], scaling, xp)

    def _source_range(self, start: int, stop: int) -> tuple[int, int]:
        first = start * self.stage.merge
        return max(first - 1, 0) if self.stage.add_rates else first, min(stop * self.stage.merge, self.source_length)

    def _stored_range(self, start: int, stop: int) -> tuple[int, int]:
        """Of source rows."""
        if not self._resized:
            return start * self._keep_every, (stop - 1) * self._keep_every + 1
        position = self._positions(start, stop)
        return int(position[0]), min(int(position[-1]) + 2, self.stored_length)

    def _positions(self, start: int, stop: int) -> np.ndarray:
        """Of resized rows among the stored ones, as in PyTorch's interpolation with align_corners=False."""
        position = (np.arange(start, stop) + 0.5) * self.stored_length / self.source_length - 0.5
        return np.clip(position, 0, self.stored_length - 1)

    def _read_source(self, start: int, stop: int) -> np.ndarray:
        if self._resized:
            return self._resize(self.read_stored(*self._stored_range(start, stop)), start, stop, np)
        return self.read_stored(*self._stored_range(start, stop), self._keep_every)

    def _resize(self, stored: Array, start: int, stop: int, xp: ModuleType) -> Array:
        """Source rows, by straight lines between the rows of their `_stored_range`."""
        position = self._positions(start, stop)
        below = position.astype(np.int64)
        share: Array = (position - below).astype(np.float32)[:, None]
        below -= below[0]
        low, out = stored[below], stored[np.minimum(below + 1, len(stored) - 1)]
        out -= low
        out *= share if xp is np else stored.new_tensor(share)
        out += low
        return out

    def read_stored(self, start: int, stop: int, step: int = 1) -> np.ndarray:
        """Rows as the files count them, joined. A raw signal's gaps are filled; any other's are an error."""
        blocks = self._read_parts(start, stop, step)
        damaged = [(part, block) for part, block in zip(self.parts, blocks, strict=True) if not _all_finite(block)]
        rows = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
        if damaged and not self.stage.has_gaps:
            part, block = damaged[0]
            row = start + step * int(np.argmin(np.isfinite(block).all(axis=1)))
            raise TadkitError(
                f"{part.name}: row {row} holds NaN or an infinite value, or an empty cell. Extract this video again. "
                "If these are measurements with gaps, set dataset.raw_signal=true."
            )
        if damaged:
            self._find_gaps().fill(rows, np.arange(start, stop, step))
        return rows

    def _read_parts(self, start: int, stop: int, step: int = 1) -> list[np.ndarray]:
        blocks = []
        for part in self.parts:
            with reading(part.name), np.errstate(over="ignore", invalid="ignore"):
                block = np.ascontiguousarray(part.read(start, stop)[::step], self._dtype)
                if block.dtype.itemsize > 4:
                    block[np.abs(block) > np.finfo(np.float32).max] = np.inf
            blocks.append(block)
        return blocks

    def _find_gaps(self) -> Gaps:
        if self._gaps is None:
            count, size = self.stored_length, self.block_rows
            blocks = (self._read_parts(start, min(start + size, count)) for start in range(0, count, size))
            self._gaps = Gaps(np.concatenate(parts, axis=1) for parts in blocks)
        if not self._gaps.any_value:
            raise TadkitError(f"{self.name}: all its values are missing. Export this recording again.")
        return self._gaps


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
    if settings.pose or settings.sensor:
        remedy = "Check the fps, and that all of it was tracked." if settings.pose else "Check the time column's unit."
        return f"{video.name}: its rows span {span / fps:.4g} s, but the video lasts {frames / fps:.5g} s. {remedy}"
    fitting = (frames - window) / max(rows - 1, 1)
    hint = f"A stride of {round(fitting) or round(fitting, 2)} would fit. " if rows > 1 and fitting > 0 else ""
    return (
        f"{video.name}: its {rows} rows span {span / fps:.4g} s at {fps:g} fps and stride {stride:g}, but the video "
        f"lasts {video.grid.duration:.5g} s. {hint}Check dataset.feat_stride and the fps, or extract it again."
    )
