"""The BMA paper's qualitative figure for one video: segments, boundary measures and transport plans."""

import colorsys
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import SubFigure

from ..structures import Annotations
from .drawing import INK, MUTED, export, figure
from .runs import ReportedRun, scored

WIDTH, PLANS_A_ROW, MAX_LANES = 12.0, 4, 4
Segment = tuple[float, float, str]


@dataclass(frozen=True)
class Measures:
    """What BMA sees of one model on L steps of a video. The first axis of length 2 is start, end."""

    times: np.ndarray  # (L,) seconds
    trajectory: np.ndarray | None  # (L,); None for a detector that predicts boundaries directly
    predicted: np.ndarray  # (2, L)
    target: np.ndarray  # (2, L)
    plans: np.ndarray  # (2, cells, cells) mass from a predicted cell (rows) to a target cell
    cell_edges: np.ndarray  # (cells + 1,) seconds
    costs: np.ndarray  # (2,)


def transport_figure(video: str, runs: list[ReportedRun], measures: Mapping[int, Measures]) -> dict[str, bytes]:
    """As "png" and "pdf". `measures` goes by `ReportedRun.number`; a run without an entry shows its segments alone."""
    pairs = [(run, scores) for run, scores in scored(runs) if video in scores.truth.videos]
    truth = _annotated(pairs[0][1].truth, video)
    tracks = [("Ground truth", INK, truth)]
    for run, scores in pairs:
        detections = scores.detections
        detections = detections[np.array([key == video for key in detections.video_ids], bool)[detections.videos]]
        detections = detections[np.argsort(-detections.scores, kind="stable")[: max(len(truth), 1)]]
        segments = [
            (start, end, detections.classes[n])
            for (start, end), n in zip(detections.bounds, detections.labels, strict=True)
        ]
        tracks.append((run.name, run.colour, segments))
    end = max([pairs[0][1].truth.videos[video].duration or 1e-3, *(s[1] for _, _, each in tracks for s in each)])
    models = [(run, measures[run.number]) for run, _ in pairs if run.number in measures]
    curves = [(run, each) for run, each in models if each.trajectory is not None]

    heights = [0.3 + 0.5 * len(tracks)] + [1.0] * bool(curves) + [1.5] * len(models)
    upper, lower = sum(heights) + 0.3 * len(heights) + 0.4, 2.9 * math.ceil(2 * len(models) / PLANS_A_ROW)
    with figure(WIDTH, upper + lower) as drawing:
        parts = drawing.subfigures(1 + bool(models), squeeze=False, height_ratios=[upper, lower][: 1 + bool(models)])
        rows = parts[0, 0].subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        _segments(rows[0], tracks, end, pairs[0][1].truth.classes)
        rows[0].set_title(f"{_short(video, 60, tail=30)}: annotated actions, and as many of each run's best detections")
        if curves:
            for start, stop, _ in truth:
                rows[1].axvspan(start, stop, facecolor="#eceff3", edgecolor="white")
            for run, each in curves:
                rows[1].plot(each.times, each.trajectory, color=run.colour, linewidth=1.2)
            rows[1].set(title="Foreground trajectory; annotated actions are shaded", ylim=(0, 1.03), yticks=[0, 1])
        peak = max((max(each.predicted.max(), each.target.max()) for _, each in models), default=1)
        for axes, (run, each) in zip(rows[len(rows) - len(models) :], models, strict=True):
            _measures(axes, run, each, peak)
        rows[-1].set(xlim=(0, end), xlabel="Time (s)")
        if models:
            _plans(parts[1, 0], models)
        return {kind: export(drawing, kind) for kind in ("png", "pdf")}


def _annotated(truth: Annotations, video: str) -> list[Segment]:
    segments = truth.videos[video].segments
    return [(start, end, truth.classes[n]) for (start, end), n in zip(segments.bounds, segments.labels, strict=True)]


def _segments(
    axes: Axes, tracks: list[tuple[str, str, list[Segment]]], duration: float, classes: tuple[str, ...]
) -> None:
    names = dict.fromkeys([*classes, *(name for _, _, segments in tracks for _, _, name in segments)])
    # The same hues as the timelines have.
    colours = {name: colorsys.hls_to_rgb((210 + 137.5 * n) / 360 % 1, 0.82, 0.62) for n, name in enumerate(names)}
    for row, (_, _, segments) in enumerate(tracks):
        lanes = _lanes(segments, slack=duration / 100)
        height = 0.8 / (max(lanes, default=0) + 1)
        for (start, end, name), lane in zip(segments, lanes, strict=True):
            middle = row - 0.4 + (lane + 0.5) * height
            axes.barh(middle, end - start, height, start, color=colours[name], edgecolor=MUTED, linewidth=0.4)
            letters = int((end - start) / duration * 175)
            if letters >= 4 and height > 0.25:
                axes.text(
                    (start + end) / 2,
                    middle,
                    _short(name, letters, tail=letters // 2),
                    ha="center",
                    va="center",
                    size=7.5,
                )
    axes.set_yticks(range(len(tracks)), [_wrapped(name, 24) for name, _, _ in tracks], weight="bold")
    for label, (_, colour, _) in zip(axes.get_yticklabels(), tracks, strict=True):
        label.set_color(colour)
    axes.set_ylim(len(tracks) - 0.45, -0.55)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _lanes(segments: list[Segment], slack: float) -> list[int]:
    """A lane for each segment, such that those in one lane overlap by no more than `slack` where there is room."""
    ends, lanes = [-math.inf] * MAX_LANES, [0] * len(segments)
    for n in sorted(range(len(segments)), key=segments.__getitem__):
        start, end, _ = segments[n]
        lanes[n] = next(
            (k for k, last in enumerate(ends) if last - start <= min(slack, (end - start) / 2)), MAX_LANES - 1
        )
        ends[lanes[n]] = max(ends[lanes[n]], end)
    return lanes


def _measures(axes: Axes, run: ReportedRun, measures: Measures, peak: float) -> None:
    for side, sign in enumerate((1, -1)):
        target, predicted = (None, None) if side else ("Target", "Predicted")
        axes.fill_between(measures.times, sign * measures.target[side], color="#aab2be", linewidth=1, label=target)
        axes.plot(measures.times, sign * measures.predicted[side], color=run.colour, linewidth=1, label=predicted)
    axes.set(title=f"{_wrapped(run.name, 90)}: boundary measures", ylim=(-1.05 * peak, 1.05 * peak))
    axes.set_yticks([peak / 2, -peak / 2], ["Starts", "Ends"])
    axes.tick_params(axis="y", length=0)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, borderpad=0, borderaxespad=0, fontsize=9)


def _plans(part: SubFigure, models: list[tuple[ReportedRun, Measures]]) -> None:
    cells = part.subplots(math.ceil(2 * len(models) / PLANS_A_ROW), PLANS_A_ROW, squeeze=False).ravel()
    for axes in cells[2 * len(models) :]:
        axes.set_visible(False)
    for n, (run, measures) in enumerate(models):
        shades = LinearSegmentedColormap.from_list("", ["white", run.colour, "black"])
        edges = measures.cell_edges[[0, -1]]
        for side, name in enumerate(("Start", "End")):
            axes, plan = cells[2 * n + side], measures.plans[side]
            norm = PowerNorm(0.5, 0, plan.max() or 1)
            axes.imshow(plan, shades, norm, origin="lower", extent=(*edges, *edges), interpolation="nearest")
            axes.plot(edges, edges, color=MUTED, linewidth=0.5, linestyle=":")
            title = f"{_wrapped(run.name, 24)}\n{name} plan, cost {measures.costs[side]:.3g}"
            axes.set(title=title, xlabel="Target (s)", ylabel="Predicted (s)")
            axes.locator_params(nbins=4)


def _wrapped(name: str, width: int) -> str:
    """On up to four lines, since names may differ anywhere."""
    return textwrap.fill(_short(name, 4 * width, tail=2 * width), width, break_on_hyphens=False)


def _short(text: str, letters: int, tail: int) -> str:
    """On one line, in at most `letters` letters, of which the last `tail` are the text's own."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= letters else text[: letters - tail - 1] + "…" + text[len(text) - tail :]
