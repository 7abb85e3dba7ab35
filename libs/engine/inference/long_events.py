"""Events far longer than any in training. A detector cuts them short, but its step head sees them whole."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .chunks import Chunk
from .suppression import ScoredSegments


class Rules(NamedTuple):
    """An exported model's metadata has these too."""

    smoothing: int = 3  # steps over which the coverage is averaged, so that a shorter dip does not end an event
    lowest: float = 0.3  # an event goes on while that average is above this
    least_mean: float = 0.6  # of the coverage inside an event, which is also its score
    sure_score: float = 0.3  # a stretch is left to the detector if its segments above this score...
    sure_share: float = 0.5  # ...and above this share of its own score...
    explained: float = 0.75  # ...hold this share of its coverage, as those of repeats that touch do
    piece_factor: float = 0.5  # of the scores of an event's pieces, which thus rank below it


RULES = Rules()
BEYOND_THE_LONGEST = 1.5


def length_limits(longest: np.ndarray) -> np.ndarray:
    """(K,) steps from which an event is out of the detector's reach, given each class's longest in training."""
    return np.where(longest > 0, np.minimum(2 * longest, BEYOND_THE_LONGEST * longest.max()), 2.0**40)


def long_stretches(coverage: np.ndarray, limit: float) -> Iterator[tuple[int, int]]:
    """The steps [first, stop) of each stretch that one class's (L,) coverage holds for over `limit` steps."""
    average = np.convolve(coverage, np.ones(RULES.smoothing) / RULES.smoothing, "same")
    stretches = np.flatnonzero(np.diff(average > RULES.lowest, prepend=False, append=False)).reshape(-1, 2)
    for start, end in stretches[np.diff(stretches)[:, 0] > limit].tolist():
        covered = start + np.flatnonzero(coverage[start:end] > 0.5)
        if len(covered) and covered[-1] - covered[0] > limit:
            first, stop = int(covered[0]), int(covered[-1]) + 1
            if coverage[first:stop].mean() > RULES.least_mean:
                yield first, stop


class LongEvents:
    """Gathers each video's coverage as its chunks are predicted, and then mends its segments."""

    def __init__(self, longest: Tensor, lengths: Sequence[int]) -> None:
        self.limits, self.lengths = length_limits(longest.cpu().numpy()), lengths
        self._coverage: dict[int, np.ndarray] = {}
        self._finished: list[int] = []

    def wanted(self, group: Sequence[Chunk]) -> bool:
        return any(self.lengths[chunk.clip.video] > self.limits.min() for chunk in group)

    def record(self, group: Sequence[Chunk], starts: Tensor, coverage: Tensor) -> None:
        """`coverage` is (slots, K), and the chunks begin at the slots `starts`."""
        rows = coverage.cpu().numpy()
        for chunk, slot in zip(group, starts.tolist(), strict=True):
            video, offset = chunk.clip.video, slot - chunk.clip.start
            if self.lengths[video] <= self.limits.min():
                continue
            if video not in self._coverage:
                self._coverage[video] = np.zeros((self.lengths[video], rows.shape[1]), np.float16)
            self._coverage[video][chunk.first : chunk.stop] = rows[offset + chunk.first : offset + chunk.stop]
            if chunk.last:
                self._finished.append(video)

    def mend(self, segments: ScoredSegments) -> ScoredSegments:
        """Adds the long events of the videos that have ended, and ranks their pieces below them. Best first."""
        events = []
        while self._finished:
            video = self._finished.pop()
            coverage = self._coverage.pop(video)
            enough = (coverage > 0.5).sum(axis=0) > 0.2 * self.limits
            for label in np.flatnonzero(enough).tolist():
                column = coverage[:, label].astype(np.float32)
                for first, stop in long_stretches(column, self.limits[label]):
                    events.append((video, label, first, stop, float(column[first:stop].mean())))
        if not events:
            return segments
        segments = ScoredSegments._make(column.cpu() for column in segments)
        bounds, scores, labels, videos = (
            column.numpy() for column in (segments.bounds, segments.scores, segments.labels, segments.videos)
        )
        factors, whole = np.ones_like(scores), []
        for video, label, first, stop, score in events:
            start, end = first - 0.5, stop - 0.5
            near = np.flatnonzero((videos == video) & (labels == label) & (bounds[:, 0] < end) & (bounds[:, 1] > start))
            inside = bounds[near].clip(start, end)
            lengths = np.diff(bounds[near])[:, 0]
            least_score = max(RULES.sure_score, RULES.sure_share * score)
            sure = (scores[near] > least_score) & (lengths <= self.limits[label])  # a longer one is a guess
            if _joint_length(inside[sure]) < RULES.explained * score * (end - start):
                factors[near[np.diff(inside)[:, 0] > 0.5 * lengths]] = RULES.piece_factor
                whole.append(([start, end], score, label, video, 0))
        if not whole:
            return segments
        segments = segments._replace(scores=torch.from_numpy(scores * factors))
        columns = zip(segments, zip(*whole, strict=True), strict=True)
        segments = ScoredSegments._make(torch.cat([old, old.new_tensor(new)]) for old, new in columns)
        return segments.where(segments.scores.argsort(descending=True, stable=True))


def _joint_length(bounds: np.ndarray) -> float:
    """Of the union of (N, 2) segments."""
    length, reached = 0.0, -np.inf
    for start, end in sorted(bounds.tolist()):
        length += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return length
