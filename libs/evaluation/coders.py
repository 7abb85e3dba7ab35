"""Comparing two coders: one's annotations take the place of detections."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import TadkitError, first_few
from ..formats.annotations import ReadOptions, collect_annotations
from ..intervals import intersection
from ..names import respellings
from ..structures import Annotations, Detections, Span, Video

log = logging.getLogger(__name__)


def read_coders(
    first_path: Path, second_path: Path, options: ReadOptions, first_coder: str | None
) -> tuple[Detections, Annotations]:
    """The first coder's segments, each with the score 1, and the second's. Both cover what both of them labelled."""
    if first_path.resolve() == second_path.resolve() and not (first_coder and options.coder):
        raise TadkitError(f"{first_path}: it is on both sides. Name the two coders with --first-coder and --coder.")
    second = collect_annotations([second_path], options).finish(only_coder=True)
    collector = collect_annotations([first_path], replace(options, coder=first_coder))
    collector.respell(second.videos)
    first = collector.finish(only_coder=True)

    shared = {}
    for key, video in second.videos.items():
        if key in first.videos and (common := _labelled_by_both(video, first.videos[key])):
            shared[key] = common
    if not shared:
        raise TadkitError(
            f"{first_path}: no video, or no part of one, is labelled on both sides. This side has "
            f"{first_few(list(first.videos), 3)}, and the other {first_few(list(second.videos), 3)}. Check the files."
        )
    if lone := sorted((first.videos.keys() | second.videos.keys()) - shared.keys()):
        log.warning(f"Left out {len(lone)} videos that only one side labelled: {first_few(lone)}.")

    segments = [first.videos[key].segments.within(video.labelled) for key, video in shared.items()]
    videos = np.repeat(np.arange(len(segments)), [len(each) for each in segments])
    spellings = respellings(first.classes, second.classes)
    detections = Detections(
        tuple(shared),
        tuple(spellings.get(name, name) for name in first.classes),
        videos,
        np.concatenate([each.bounds for each in segments]),
        np.ones(len(videos)),
        np.concatenate([each.labels for each in segments]),
    )
    return detections, Annotations(shared, second.classes, second.path)


def _labelled_by_both(video: Video, other: Video) -> Video | None:
    if not other.spans:
        return video
    spans = tuple(
        Span(start, end, span.subset)
        for span in video.spans or (Span(0, np.inf),)
        for start, end in intersection(np.array([[span.start, span.end]], float), other.labelled).tolist()
    )
    if not spans:
        return None
    common = replace(video, spans=spans)
    return replace(common, segments=video.segments.within(common.labelled))
