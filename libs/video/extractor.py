"""One loaded model, which turns videos into feature rows."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, pairwise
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

    from .tuning import TunedWeights

BATCH_PICTURES = {"cpu": 16, "cuda": 128}
BATCHES_AHEAD = 4


class DecodingVideo:
    """A video that is being decoded in the background, in batches of (N, size, size, 3) bytes. Close it after use."""

    def __init__(self, path: Path, settings: ExtractorConfig, size: int, batch: int, first_row: int = 0) -> None:
        from .decoding import Sampler

        self.sampler = Sampler(path, settings.fps, size, first_row * settings.stride)
        self.batches = Prefetch(self._batches(settings, batch), BATCHES_AHEAD)

    def close(self) -> None:
        self.batches.close()

    def _batches(self, settings: ExtractorConfig, batch: int) -> Generator[np.ndarray]:
        with closing(iter(self.sampler)) as samples:
            used = (sample for k, sample in enumerate(samples) if k % settings.stride < settings.window)
            while pictures := list(islice(used, batch)):
                yield np.stack(pictures)


class Extractor:
    """`features, duration = Extractor(settings)(path)`.

    By default it runs on the first GPU if there is one, and in 16 bits where that is faster. `float32` forbids those.
    `tuned` are the parts that a run has trained.
    """

    def __init__(
        self,
        settings: ExtractorConfig,
        device: str | torch.device | None = None,
        *,
        float32: bool = False,
        tuned: TunedWeights | None = None,
    ) -> None:
        require_extra()
        check_limits(settings)
        if settings.trained and tuned is None:
            raise TadkitError(
                f"{settings.model}: these features come from an extractor that a run has trained. Make them with "
                "`tadkit extract --model RUN`, and give the feature files."
            )
        import torch

        from ..ops.devices import choose_device
        from .bfloat16 import cpu_has_bfloat16
        from .pretrained import load_encoder
        from .tuning import apply_tuned

        self.settings = tuned.marked(settings) if tuned else settings
        self.grid = TimeGrid(settings.fps, settings.stride, settings.window, duration=math.inf)  # of any video
        self.device = device if isinstance(device, torch.device) else choose_device(device)
        self._in_float16 = self.device.type == "cuda" and not float32
        cpu_bfloat16 = self.device.type == "cpu" and not float32 and tuned is None and cpu_has_bfloat16()
        self.batch = BATCH_PICTURES.get(self.device.type, BATCH_PICTURES["cpu"])
        with explained_model_errors(settings):
            with torch.random.fork_rng(devices=[]):  # the libraries draw initial weights before they load any
                self.encoder = load_encoder(settings, cpu_bfloat16=cpu_bfloat16).eval()
                if tuned is not None:
                    apply_tuned(self.encoder, tuned, settings.model).to(self.device)
            self.encoder.to(self.device)
            blank = np.zeros((1, self.encoder.size, self.encoder.size, 3), np.uint8)
            self.width: int = next(self.encode([blank])).shape[1]
        self.batch = max(self.batch, 16 * self.encoder.reach)  # the pictures around a batch are run with it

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

    def rows_between(self, path: Path, start: int, stop: int) -> np.ndarray:
        """Rows [start, stop) of the video's features. Little more than those is decoded."""
        settings = self.settings
        first = max(start - math.ceil(self.encoder.reach / min(settings.stride, settings.window)), 0)
        if settings.clip is not None:
            first -= first % (settings.clip // settings.stride)
        with closing(DecodingVideo(path, settings, self.encoder.size, self.batch, first)) as reading:
            rows = list(islice(chain.from_iterable(self.rows(reading)), start - first, stop - first))
        if len(rows) < stop - start:
            raise BadVideo(f"{path}: it now ends at {reading.sampler.duration:.1f} s. Copy it again.")
        return np.stack(rows)

    def encode(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Rows from consecutive batches of pictures. Fewer pictures than one window give one row: the last is held."""
        import torch

        clip, stride = self.settings.clip, self.settings.stride
        window = clip or self.settings.window
        step = clip or min(stride, window)  # pictures between windows never arrive
        positions = self.encoder.positions(window)
        held, any_row = None, False
        for pictures in self._pictures(batches):
            held = pictures if held is None else torch.cat([held, pictures])
            if len(held) >= window:
                starts = torch.arange(0, len(held) - window + 1, step)
                for batch_starts in starts.split(max(1, self.batch // len(positions))):
                    yield self._run(self.encoder.rows, held[batch_starts[:, None] + positions]).cpu().numpy()
                held, any_row = held[len(starts) * step :], True
        if held is None:
            return
        rows_left = max(len(held) // stride if clip else 0, 0 if any_row else 1)  # a last clip may be partly filled
        if rows_left:
            used = min(len(held), rows_left * stride) if clip else len(held)
            last = held[positions.clamp(max=used - 1)][None]
            yield self._run(self.encoder.rows, last)[:rows_left].cpu().numpy()

    def _pictures(self, batches: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
        """The encoder's first stage. Where it looks at neighbours, a batch waits for those of the next one."""
        import torch

        reach = self.encoder.reach
        waiting: torch.Tensor | None = None
        done = 0  # of the waiting pictures, which are there only as neighbours
        for batch, is_last in _marking_last(batches) if reach else ((batch, True) for batch in batches):
            pictures = torch.from_numpy(batch).to(self.device)
            waiting = pictures if waiting is None else torch.cat([waiting, pictures])
            ready = len(waiting) if is_last else len(waiting) - reach
            if ready > done:
                yield self._run(self.encoder.pictures, waiting)[done:ready]
                waiting, done = waiting[max(ready - reach, 0) :], min(ready, reach)

    def _run(self, stage: Callable[[torch.Tensor], torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
        import torch

        try:
            with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=self._in_float16):
                return stage(inputs)
        except torch.OutOfMemoryError:
            remedy = "Close other programs that use it, or choose a smaller model or window."
            raise TadkitError(f"{self.settings.model}: the GPU ran out of memory. {remedy}") from None


def _marking_last(batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, bool]]:
    for batch, following in pairwise(chain(batches, [None])):
        assert batch is not None
        yield batch, following is None


@contextmanager
def explained_model_errors(settings: ExtractorConfig) -> Iterator[None]:
    try:
        yield
    except TadkitError:
        raise
    except Exception as error:  # the libraries raise many types for a model that they cannot load or run
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        remedy = "Choose another model or size." if settings.size else "Choose another model."
        raise TadkitError(f"{settings.model}: cannot be used as an image or video model ({cause}). {remedy}") from error
