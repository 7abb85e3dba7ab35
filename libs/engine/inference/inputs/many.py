"""Predicting many inputs in groups, so that short ones share batches and a bad one still fails alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ....datasets import VideoFeatures
from ....errors import TadkitError
from ....evaluation.events import EventRules
from ..events import Listing, find_events
from ..predictor import Predictor
from .finding import Input
from .videos import CannotReadVideos

# What a group may hold before it is predicted. A file may stay open till then, and macOS allows 256 by default.
_MAX_FILES = 128
_MAX_VALUES = 2**24
_MAX_STEPS = 2**15


class Opened(NamedTuple):
    id: str
    video: VideoFeatures


def predict_in_groups(
    predictor: Predictor, inputs: Iterable[Input], read: Callable[[Input], VideoFeatures], rules: EventRules
) -> Iterator[tuple[Opened, Listing] | TadkitError]:
    """For each input its events, or why it has none. Those that have events stay in their order."""
    group: list[Opened] = []
    files = values = steps = 0
    for item in inputs:
        try:
            video = read(item)
        except CannotReadVideos:
            raise
        except TadkitError as error:
            yield error
            continue
        group.append(Opened(item.id, video))
        files += len(video.parts)
        values += video.stored_length * video.stored_width
        steps += video.length
        if files >= _MAX_FILES or values >= _MAX_VALUES or steps >= _MAX_STEPS:
            yield from _predict(predictor, group, rules)
            group, files, values, steps = [], 0, 0, 0
    if group:
        yield from _predict(predictor, group, rules)


def _predict(
    predictor: Predictor, group: Sequence[Opened], rules: EventRules
) -> list[tuple[Opened, Listing] | TadkitError]:
    """Some faults, such as a NaN, show only once the rows are read. Halving the group finds whose they are."""
    try:
        return list(zip(group, find_events(predictor, [each.video for each in group], rules), strict=True))
    except TadkitError as error:
        if len(group) == 1:
            return [TadkitError(str(error))]  # without the traceback, which holds the batch's tensors
    half = len(group) // 2
    return _predict(predictor, group[:half], rules) + _predict(predictor, group[half:], rules)
