"""Finding the actions that a model cannot be trained on, because none of its points or crops can match them."""

import numpy as np

from ..config import Config
from ..datasets import VideoDataset
from ..datasets.problems import Findings


def inspect_reach(dataset: VideoDataset, found: Findings) -> None:
    cfg, clips = dataset.cfg, [dataset.clip(index) for index in range(len(dataset))]
    counts = [len(clip.segments) for clip in clips]
    if not sum(counts):
        return
    bounds = np.concatenate([clip.segments.bounds for clip in clips])
    owners, rows = np.repeat(np.array(dataset.ids, object), counts), np.repeat(dataset.lengths, counts)
    crops = cfg.dataset.max_seq_len + 2 * np.repeat([grid.offset for grid in dataset.grids], counts)
    uncropped = (rows > cfg.dataset.max_seq_len) & (cfg.dataset.trunc_thresh * np.diff(bounds)[:, 0] > crops)
    # AFSD matches points by a rule of its own, which is not checked here.
    unmatched = np.zeros_like(uncropped) if cfg.model_name == "AFSD" else ~uncropped & ~matchable(cfg, bounds, rows)
    longer = "Raise dataset.max_seq_len or downsample_rate."
    remedy = "lower dataset.downsample_rate" if cfg.keep_every > 1 else "use a smaller stride"
    finer = f"If they are shorter than a step, {remedy}; otherwise widen model.regression_range."
    if (uncropped | unmatched).all():
        found.problems.append(
            f"{dataset.annotations.path}: the model can be trained on none of the {len(bounds)} segments, whose median "
            f"length is {np.median(np.diff(bounds)):.4g} steps. {longer if uncropped.any() else finer}"
        )
        return
    found.count("Segments too long for a training crop", list(owners[uncropped]), longer)
    found.count("Segments that no point of the model can match", list(owners[unmatched]), finer)


def matchable(cfg: Config, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(N,) whether some point matches each of the (N, 2) segments, in steps, in a whole video of `rows` (N,) rows."""
    import torch

    from ..modeling.targets import matches

    radius = cfg.train_cfg.center_sample_radius if cfg.train_cfg.center_sample == "radius" else None
    centres, halves = bounds.mean(axis=1), np.diff(bounds)[:, 0] / 2
    segments, found = torch.from_numpy(bounds)[:, None], np.zeros(len(bounds), bool)
    strides = cfg.model.strides[cfg.model.fpn_start_level :]
    for stride, (low, high) in zip(strides, cfg.model.regression_range, strict=True):
        # Only the range's lower end favours points far from the centre, so on each side the nearest that meets it wins.
        away = np.maximum(low - halves, 0)
        slots = np.stack([np.floor((centres - away) / stride), np.ceil((centres + away) / stride)], axis=1)
        points = torch.from_numpy(np.clip(slots, 0, (rows[:, None] - 1) // stride) * stride)
        found |= matches(points, torch.tensor(stride), torch.tensor([low, high]), segments, radius).any(dim=1).numpy()
    return found
