"""The pictures of any part of a video, decoded from the nearest key frame and kept while there is room."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..config.dataset import ExtractorConfig
from .sources import BadVideo

_BLOCK = 8  # samples that are kept together


class Kept:
    """Keeps the first tensors that fit. Crops come in random order, so replacing old ones would gain nothing."""

    def __init__(self, gigabytes: float) -> None:
        self._room = gigabytes * 1e9
        self._tensors: dict[Hashable, Tensor] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Tensor | None:
        return self._tensors.get(key)

    def offer(self, key: Hashable, tensor: Tensor) -> bool:
        """Whether it is kept."""
        with self._lock:
            if key not in self._tensors and tensor.nbytes <= self._room:
                self._room -= tensor.nbytes
                self._tensors[key] = tensor.cpu()
            return key in self._tensors


class FrameReader:
    """Gives the samples of `Sampler` by their numbers. Thread-safe."""

    def __init__(self, settings: ExtractorConfig, size: int, kept: Kept) -> None:
        self.settings, self.size, self.kept = settings, size, kept

    def read(self, path: Path, numbers: np.ndarray, delay: float = 0.0) -> Tensor:
        """(*numbers.shape, size, size, 3) bytes, taken `delay` seconds later than the samples of the grid."""
        blocks = {block: self.kept.get((path, delay, block)) for block in np.unique(numbers // _BLOCK).tolist()}
        pictures = {block: kept for block, kept in blocks.items() if kept is not None}
        if missing := [block for block in blocks if block not in pictures]:
            for block, decoded in self._decode(path, missing[0], missing[-1], delay):
                if block in blocks:
                    pictures[block] = torch.from_numpy(np.stack(decoded))
                    self.kept.offer((path, delay, block), pictures[block])
        chosen = [pictures[number // _BLOCK][number % _BLOCK] for number in numbers.ravel().tolist()]
        return torch.stack(chosen).unflatten(0, numbers.shape)

    def _decode(self, path: Path, first: int, last: int, delay: float) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each of these blocks. A shifted grid or a window may reach past the end, so the last sample is held."""
        from .decoding import Sampler  # it needs the `video` extra

        fps = self.settings.fps
        held: list[np.ndarray] = []
        sampler = Sampler(path, fps, self.size, first * _BLOCK, delay)
        with closing(iter(sampler)) as samples:
            for block in range(first, last + 1):
                decoded = list(islice(samples, _BLOCK))
                if len(decoded) < _BLOCK and block * _BLOCK > sampler.duration * fps + self.settings.window:
                    raise BadVideo(f"{path}: it now ends at {sampler.duration:.1f} s. Copy it again.")
                held = decoded[-1:] or held
                yield block, decoded + held * (_BLOCK - len(decoded))
