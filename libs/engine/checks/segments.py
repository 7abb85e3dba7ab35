"""Looking for segments that are misplaced, or that none of a model's points or crops can match."""

import numpy as np

from ...config import Config
from ...datasets import VideoDataset
from ...formats.annotations.times import SLIGHT, inspect_times
from ...formats.findings import Findings

EARLY = 0.6  # of a video's duration: some segment is expected to end later


def inspect_segments(dataset: VideoDataset, findings: Findings) -> None:
    """Check the segments against the videos' durations and features."""
    path, split = dataset.annotations.path, " + ".join(dataset.split)
    videos = [dataset.annotations.videos[key] for key in dataset.ids]
    counts = [len(video.segments) for video in videos]
    findings.count(
        "Labelled spans that hold no whole row of features", dataset.rowless_spans, "They are not trained on."
    )
    late = [video.id for video in videos for span in video.spans if span.start >= dataset.durations[video.id]]
    findings.count("Labelled spans that start after their video's end", late)
    if not sum(counts):
        if dataset.training and videos:
            findings.problems.append(f"{path}: no video of '{split}' has a segment. Label some, or change train_split.")
        elif videos:
            findings.flaws.append(f"No video of '{split}' has a segment, so it cannot be scored.")
        return
    # Without a stated duration, the video may go on for up to a step after its last row.
    limits = [
        video.duration or grid.duration + grid.step_seconds for video, grid in zip(videos, dataset.grids, strict=True)
    ]
    advice = "Check them, the fps and the stride. If the features are (channels, rows), transpose them."
    effect = "They are not trained on. " if dataset.training else ""
    inspect_times(path, split, videos, limits, findings, advice, effect)
    if np.count_nonzero(counts) >= 5 and not any(video.duration or video.spans for video in videos):
        ends = [video.segments.bounds[:, 1].max(initial=0) for video in videos]
        _inspect_early_ends(dataset, float(np.divide(ends, limits).max()), findings)
    repeats = [
        video.id
        for video in videos
        if len(video.segments) > 1
        for _ in range(int((video.segments.lengths >= 1e-3).sum()) - len(video.segments.cleaned()))
    ]
    findings.count("Segments that repeat an earlier one", repeats)


def _inspect_early_ends(dataset: VideoDataset, reached: float, findings: Findings) -> None:
    """Without durations, this is the only sign of a stride that is stated too large, or of channels read as rows."""
    if reached >= EARLY:
        return
    finding, first = f"No segment ends later than {reached:.0%} into its video.", dataset.videos[0]
    rows, width = first.parts[0].shape
    if len({video.stored_length for video in dataset.videos}) == 1 and EARLY <= reached * rows / width <= 1 + SLIGHT:
        findings.problems.append(
            f"{first.name}: the shape ({rows}, {width}) looks like (channels, rows). {finding} Transpose the files to "
            "(rows, channels) or, if they are right, give the videos' durations in the annotations."
        )
    else:
        findings.flaws.append(f"{finding} Are the stride and fps right?")


def inspect_reach(dataset: VideoDataset, findings: Findings) -> None:
    cfg, clips = dataset.cfg, [dataset.clip(index) for index in range(len(dataset))]
    counts = [len(clip.segments) for clip in clips]
    if not sum(counts):
        return
    bounds = np.concatenate([clip.segments.bounds for clip in clips])
    owners, rows = np.repeat(np.array(dataset.ids, object), counts), np.repeat(dataset.lengths, counts)
    crops = cfg.dataset.max_seq_len + 2 * np.repeat([grid.offset for grid in dataset.grids], counts)
    uncropped = (rows > cfg.dataset.max_seq_len) & (cfg.dataset.trunc_thresh * np.diff(bounds)[:, 0] > crops)
    unmatched = ~uncropped & ~matchable(cfg, bounds, rows)
    longer = "Raise dataset.max_seq_len or downsample_rate."
    remedy = "lower dataset.downsample_rate" if cfg.rows_per_step > 1 else "use a smaller stride"
    finer = f"If they are shorter than a step, {remedy}; otherwise widen model.regression_range."
    if (uncropped | unmatched).all():
        findings.problems.append(
            f"{dataset.annotations.path}: the model can be trained on none of the {len(bounds)} segments, whose median "
            f"length is {np.median(np.diff(bounds)):.4g} steps. {longer if uncropped.any() else finer}"
        )
        return
    findings.count("Segments too long for a training crop", list(owners[uncropped]), longer)
    findings.count("Segments that no point of the model can match", list(owners[unmatched]), finer)


def matchable(cfg: Config, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`Detector.can_match` for the config's detector."""
    from ...modeling.detectors import build_unseeded

    return build_unseeded(cfg).can_match(bounds, rows)
