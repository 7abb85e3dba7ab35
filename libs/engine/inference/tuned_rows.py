"""A data set's feature files are those of the pretrained extractor. A trained one makes their rows anew."""

import threading
from dataclasses import replace

import numpy as np
import torch

from ...config import Config
from ...datasets import VideoFeatures
from ...video import Extractor
from ...video.tuning import TunedWeights


class TunedRows:
    """The extractor is loaded when the first row is read, and only what is read is decoded."""

    def __init__(self, cfg: Config, tuned: TunedWeights, device: torch.device) -> None:
        self.cfg, self.tuned, self.device = cfg, tuned, device
        self._extractor: Extractor | None = None
        self._lock = threading.Lock()  # batches are read in threads, and one network at a time fills the device

    def of(self, video: VideoFeatures) -> VideoFeatures:
        """The video as the trained extractor sees it. Rows that no data set gave are left as they are."""
        if (filmed := video.filmed) is None:
            return video

        def read(start: int, stop: int) -> np.ndarray:
            with self._lock:
                return self._loaded().rows_between(filmed.path, filmed.first_row + start, filmed.first_row + stop)

        part = replace(video.parts[0], name=str(filmed.path), read=read, filmed=None)
        return VideoFeatures([part], self.cfg, video.grid.fps, video.grid.duration)

    def _loaded(self) -> Extractor:
        if self._extractor is None:
            assert self.cfg.dataset.extractor is not None
            float32 = self.cfg.runtime.precision == "float32"
            self._extractor = Extractor(self.cfg.dataset.extractor, self.device, float32=float32, tuned=self.tuned)
        return self._extractor
