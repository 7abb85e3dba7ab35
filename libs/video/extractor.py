"""One loaded model, which turns videos into feature rows."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from ..config.dataset import ExtractorConfig
from ..errors import TadkitError
from ..prefetch import Prefetch
from ..structures import TimeGrid
from .model_files import require_extra
from .presets import check_limits
from .sources import BadVideo

if TYPE_CHECKING:
    import torch

BATCH_PICTURES = {"cpu": 16, "cuda": 128}
BATCHES_AHEAD = 4


class DecodingVideo:
    """A video that is being decoded in the background, in batches of (N, size, size, 3) bytes. Close it after use."""

    def __init__(self, path: Path, settings: ExtractorConfig, size: int, batch: int) -> None:
        from .decoding import Sampler

        self.sampler = Sampler(path, settings.fps, size)
        self.batches = Prefetch(self._batches(settings, batch), BATCHES_AHEAD)

    def close(self) -> None:
        self.batches.close()

    def _batches(self, settings: ExtractorConfig, batch: int) -> Generator[np.ndarray, None, None]:
        with closing(iter(self.sampler)) as samples:
            used = (sample for k, sample in enumerate(samples) if k % settings.stride < settings.window)
            while pictures := list(islice(used, batch)):
                yield np.stack(pictures)


class Extractor:
    """`features, duration = Extractor(settings)(path)`.

    By default it runs on the first GPU if there is one, and in 16 bits where that is faster. `float32` forbids those.
    """

    def __init__(
        self, settings: ExtractorConfig, device: "str | torch.device | None" = None, *, float32: bool = False
    ) -> None:
        require_extra()
        check_limits(settings)
        import torch

        from ..ops.devices import choose_device
        from .bfloat16 import cpu_has_bfloat16
        from .pretrained import load_encoder

        self.settings = settings
        self.grid = TimeGrid(settings.fps, settings.stride, settings.window, duration=math.inf)  # of any video
        self.device = device if isinstance(device, torch.device) else choose_device(device)
        self._in_float16 = self.device.type == "cuda" and not float32
        cpu_bfloat16 = self.device.type == "cpu" and not float32 and cpu_has_bfloat16()
        self.batch = BATCH_PICTURES.get(self.device.type, BATCH_PICTURES["cpu"])
        try:
            with torch.random.fork_rng(devices=[]):  # the libraries draw initial weights before they load any
                self.encoder = load_encoder(settings, cpu_bfloat16=cpu_bfloat16).eval().to(self.device)
            blank = np.zeros((1, self.encoder.size, self.encoder.size, 3), np.uint8)
            self.width: int = next(self.encode([blank])).shape[1]
        except TadkitError:
            raise
        except Exception as error:  # the libraries raise many types for a model that they cannot load or run
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise TadkitError(
                f"{settings.model}: cannot be used as an image or video model ({cause}). Choose another model."
            ) from error

    @property
    def precision(self) -> str:
        if self._in_float16:
            return "float16"
        return "bfloat16" if self.encoder.in_bfloat16 else "float32"

    def __call__(self, path: str | Path) -> tuple[np.ndarray, float]:
        """(L, D) float32 features, and the video's duration in seconds."""
        with closing(self.read(Path(path))) as reading:
            return np.concatenate(list(self.rows(reading))), reading.sampler.duration

    def read(self, path: Path) -> DecodingVideo:
        return DecodingVideo(path, self.settings, self.encoder.size, self.batch)

    def rows(self, reading: DecodingVideo, bar: tqdm | None = None) -> Iterator[np.ndarray]:
        """The video's features, a few rows at a time. `bar` counts the seconds that they stand for."""
        for rows in self.encode(reading.batches):
            if not np.isfinite(rows).all():
                cause = f"{self.settings.model} gave values that are not finite"
                raise BadVideo(f"{reading.sampler.path}: {cause}. Choose another model, or run in float32.")
            if bar is not None:
                bar.update(len(rows) * self.grid.step_seconds)
            yield rows

    def encode(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Rows from consecutive batches of pictures. Fewer pictures than one window give one row: the last is held."""
        import torch

        window = self.settings.window
        step = min(self.settings.stride, window)  # pictures between windows never arrive
        positions = self.encoder.positions(window)
        held, any_row = None, False
        for batch in batches:
            pictures = self._run(self.encoder.pictures, torch.from_numpy(batch).to(self.device))
            held = pictures if held is None else torch.cat([held, pictures])
            if len(held) >= window:
                starts = torch.arange(0, len(held) - window + 1, step)
                for batch_starts in starts.split(max(1, self.batch // len(positions))):
                    yield self._run(self.encoder.rows, held[batch_starts[:, None] + positions]).cpu().numpy()
                held, any_row = held[len(starts) * step :], True
        if held is not None and not any_row:
            yield self._run(self.encoder.rows, held[positions.clamp(max=len(held) - 1)][None]).cpu().numpy()

    def _run(self, stage: "Callable[[torch.Tensor], torch.Tensor]", inputs: "torch.Tensor") -> "torch.Tensor":
        import torch

        try:
            with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=self._in_float16):
                return stage(inputs)
        except torch.OutOfMemoryError:
            remedy = "Close other programs that use it, or choose a smaller model or window."
            raise TadkitError(f"{self.settings.model}: the GPU ran out of memory. {remedy}") from None
