"""An extractor that gives the rows of a crop with their gradients, in bounded memory.

The network takes *units*: the pictures of an image model, or the clips of a video model. They lie on the grid of
`extract`, so an untrained extractor gives the rows of a whole video's feature file.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..config.dataset import ExtractorConfig, TuningConfig
from ..errors import TadkitError
from .encoders import ImageEncoder, VideoEncoder
from .extractor import explained_model_errors
from .frames import FrameReader, Kept
from .model_files import require_extra
from .pretrained import load_encoder
from .stages import Cut
from .tuning import add_trained_parts, base_digest
from .views import View

_log = logging.getLogger(__name__)
_BLOCK_PICTURES = 16  # that go through the frozen stages together. Fixed blocks give the same bits in every run


class Excerpt(NamedTuple):
    """The rows of a video file that may be trained on."""

    path: Path
    first_row: int
    rows: int


class Crop(NamedTuple):
    """Rows [start, stop) of an excerpt, with all that had to be decoded for them."""

    excerpt: Excerpt
    start: int
    stop: int
    view: View
    pictures: dict[int, Tensor]  # by block of units. Those whose frozen stages' outputs are kept have none


class TrainableExtractor:
    def __init__(self, settings: ExtractorConfig, tuning: TuningConfig, device: torch.device) -> None:
        require_extra()
        self.settings, self.tuning, self.device = settings, tuning, device
        with explained_model_errors(settings):
            with torch.random.fork_rng(devices=[]):
                self.encoder = encoder = load_encoder(settings, cpu_bfloat16=False).eval()
            self.base_digest = base_digest(encoder)
            self.parts, frozen = add_trained_parts(encoder, tuning, settings.model)
            encoder.to(device)
            self.parts.to(device)
            self._cut = self._checked_cut(frozen) if tuning.views and frozen else None
        self._in_bfloat16 = False
        self._kept, self._said_full = Kept(tuning.cache_gb), False
        # Pictures are needed only once if the frozen stages' outputs are kept.
        self._frames = FrameReader(settings, encoder.size, Kept(0) if self._cut else self._kept)
        self._is_video_model = isinstance(encoder, VideoEncoder)
        unit_pictures = encoder.frames if isinstance(encoder, VideoEncoder) else 1
        self._block = max(_BLOCK_PICTURES // unit_pictures, 1)
        self._chunk = max(tuning.chunk_frames // unit_pictures, 1)

    def compute_in(self, dtype: torch.dtype) -> None:
        """A CPU stays in float32: there, PyTorch's bfloat16 layer norm gives wrong gradients."""
        self._in_bfloat16 = self.device.type == "cuda" and dtype == torch.bfloat16

    def _checked_cut(self, frozen: list[torch.nn.Module]) -> Cut:
        example = self.encoder.example()
        cut, other = Cut(self.encoder.run_network, frozen, example), torch.cat([example + 1, example - 1])
        with torch.no_grad():
            whole, in_two = self.encoder.run_network(other), cut.after(cut.before(other))
        if whole.shape != in_two.shape or (whole - in_two).norm() > 1e-2 * whole.norm():
            raise TadkitError(
                f"{self.settings.model}: its frozen stages cannot be run apart from the others. "
                "Set dataset.train_extractor.views=null."
            )
        return cut

    def read(self, excerpt: Excerpt, start: int, stop: int, view: View) -> Crop:
        """The part of the work that needs no network. Thread-safe."""
        blocks = [n for n in self._blocks(self._units(start, stop)) if self._kept.get((excerpt, view, n)) is None]
        if not blocks:
            return Crop(excerpt, start, stop, view, {})
        count = self._units(0, excerpt.rows).stop
        units = [np.arange(n * self._block, min((n + 1) * self._block, count)) for n in blocks]
        delay = view.shift * self.settings.stride / self.settings.fps
        pictures = self._frames.read(excerpt.path, self._samples(excerpt, np.concatenate(units)), delay)
        if self.device.type == "cuda":
            pictures = pictures.pin_memory()
        by_block = dict(zip(blocks, pictures.split([len(each) for each in units]), strict=True))
        return Crop(excerpt, start, stop, view, by_block)

    def rows(self, crops: Sequence[Crop]) -> list[Tensor]:
        """(stop - start, width) float32 for each crop.

        Only the last `chunk_frames` keep their activations. Earlier chunks are run again in the backward pass.
        """
        to_come = sum(len(self._units(crop.start, crop.stop)) for crop in crops)
        rows = []
        for crop in crops:
            inputs, outputs, reach = self._inputs(crop), [], self.encoder.reach
            for stop in reversed(range(len(inputs), 0, -self._chunk)):
                start = max(stop - self._chunk, 0)
                first = max(start - reach, 0)  # adapters need the pictures around a chunk
                chunk = inputs[first : stop + reach]
                if to_come > self._chunk:
                    output = checkpoint(self._run, chunk, crop.view, use_reentrant=False, preserve_rng_state=False)
                else:
                    output = self._run(chunk, crop.view)
                outputs.append(output[start - first : stop - first])
                to_come -= stop - start
            rows.append(self._rows(torch.cat(outputs), crop))
        return rows

    def _units(self, start: int, stop: int) -> range:
        """Those that rows [start, stop) are made of."""
        window, stride, clip = self.settings.window, self.settings.stride, self.settings.clip
        if clip is not None:
            return range(start * stride // clip, (stop - 1) * stride // clip + 1)
        if self._is_video_model:
            return range(start, stop)
        step = min(stride, window)  # pictures between windows are never looked at
        return range(start * step, (stop - 1) * step + window)

    def _blocks(self, units: range) -> range:
        return range(units.start // self._block, (units.stop - 1) // self._block + 1)

    def _samples(self, excerpt: Excerpt, units: np.ndarray) -> np.ndarray:
        """The numbers of their pictures in the video: (units,) or (units, frames)."""
        window, stride, clip = self.settings.window, self.settings.stride, self.settings.clip
        if self._is_video_model:
            samples = units[:, None] * (clip or stride) + self.encoder.positions(clip or window).numpy()
        else:
            step = min(stride, window)
            samples = units // step * stride + units % step
        return excerpt.first_row * stride + np.minimum(samples, (excerpt.rows - 1) * stride + window - 1)

    def _inputs(self, crop: Crop) -> Tensor:
        """The crop's units on the device: their pictures, or what the frozen stages make of those."""
        units, parts = self._units(crop.start, crop.stop), []
        for block in self._blocks(units):
            part = crop.pictures[block] if self._cut is None else self._frozen_output(self._cut, crop, block)
            parts.append(part.to(self.device, non_blocking=True))
        first = units.start % self._block
        return torch.cat(parts)[first : first + len(units)]

    def _frozen_output(self, cut: Cut, crop: Crop, block: int) -> Tensor:
        """It is rounded to 16 bits whether it is kept or not, so the size of the cache changes no result."""
        key = (crop.excerpt, crop.view, block)
        if (kept := self._kept.get(key)) is not None:
            return kept
        pictures = crop.pictures[block].to(self.device, non_blocking=True)
        with self._autocast():
            hidden = cut.before(self.encoder.normalised(crop.view.apply(pictures)))
        output = hidden.unflatten(0, (len(pictures), -1)).half()
        if not self._kept.offer(key, output) and not self._said_full:
            self._said_full = True
            _log.warning(
                "The frozen stages' outputs do not all fit in %g GB, so some are computed again in every epoch. For "
                "speed, raise dataset.train_extractor.cache_gb or lower dataset.train_extractor.views.",
                self.tuning.cache_gb,
            )
        return output

    def _run(self, inputs: Tensor, view: View) -> Tensor:
        with self._autocast():
            if self._cut is not None:
                return self._cut.after(inputs.flatten(0, 1).float())
            return self.encoder.run_network(self.encoder.normalised(view.apply(inputs)))

    def _autocast(self) -> torch.autocast:
        return torch.autocast("cuda" if self._in_bfloat16 else "cpu", torch.bfloat16, enabled=self._in_bfloat16)

    def _rows(self, outputs: Tensor, crop: Crop) -> Tensor:
        window, stride, clip = self.settings.window, self.settings.stride, self.settings.clip
        if clip is not None:
            first = crop.start % (clip // stride)
            return outputs.flatten(0, 1)[first : first + crop.stop - crop.start]
        if isinstance(self.encoder, ImageEncoder):
            return self.encoder.rows_along(outputs, window, min(stride, window))
        return outputs
