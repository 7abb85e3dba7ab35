"""Batches of arrays in memory, packed by the code that training and prediction use."""

import numpy as np
import torch

from tadkit.datasets import wrap_features
from tadkit.datasets.batching import Collator
from tadkit.structures import Clip, Segments

CPU = torch.device("cpu")


def pack(cfg, detector, arrays, segments=None, dtype=torch.float32, **options):
    """`arrays` are (L, D); `segments` are (bounds, labels) pairs, in steps."""
    native = cfg.model_copy(
        update={"dataset": cfg.dataset.model_copy(update={"force_upsampling": False, "downsample_rate": 1})}
    )
    videos = [wrap_features(array, native, fps=30) for array in arrays]
    labelled = [Segments(np.reshape(bounds, (-1, 2)), np.asarray(labels)) for bounds, labels in segments or ()]
    clips = [Clip(n, 0, len(array), labelled[n] if labelled else Segments()) for n, array in enumerate(arrays)]
    return Collator(videos, detector.packing, CPU, dtype)(clips, **options)
