"""Finding videos with equal content under different names, so that none is both trained on and held out."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress

from ..datasets.features.store import FeatureStore
from ..errors import TadkitError
from ..formats.manifest import VideoRecord

_BLOCK_VALUES = 2**22


def find_copies(store: FeatureStore, ids: Sequence[str], records: Mapping[str, VideoRecord]) -> list[list[str]]:
    """Groups of videos whose features are equal, or whose files were when `records` were made of them.

    Only features of one shape are compared, and only those that also share their middle row are read whole.
    """

    def shapes(video: str) -> Hashable:
        return tuple(part.shape for part in store.open(video))

    def middle_row(video: str) -> Hashable:
        part = store.open(video)[0]
        middle = part.shape[0] // 2
        return hashlib.sha256(part.read(middle, middle + 1).tobytes()).digest()

    def all_rows(video: str) -> Hashable:
        digest = hashlib.sha256()
        for part in store.open(video):
            count, step = part.shape[0], max(_BLOCK_VALUES // part.shape[1], 1)
            for start in range(0, count, step):
                digest.update(part.read(start, min(start + step, count)).tobytes())
        return digest.digest()

    groups = [list(ids)]
    for measure in (shapes, middle_row, all_rows):
        groups = [equal for group in groups for equal in _equal_by(measure, group)]
    # Extracting one video twice may round differently.
    hashed = [video for video in ids if video in records and records[video].sha256]
    return groups + [group for group in _equal_by(lambda video: records[video].sha256, hashed) if group not in groups]


def _equal_by(measure: Callable[[str], Hashable], videos: Iterable[str]) -> list[list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for video in videos:
        with suppress(TadkitError, OSError, ValueError):  # the checks that follow name every damaged file
            groups.setdefault(measure(video), []).append(video)
    return [group for group in groups.values() if len(group) > 1]
