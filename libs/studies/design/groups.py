"""`group_by:` in a study file: which videos belong together, such as those of one person."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import model_validator

from ...config.section import Section, require
from ...errors import TadkitError, first_few
from ...formats.workbooks import read_any_table
from ...names import fold, respellings, split_video_name
from ...tables import SEGMENT_COLUMNS

_VIDEO_HEADINGS = [*SEGMENT_COLUMNS["video"], "media file name", "id"]  # the last two: BORIS's and Charades'


class GroupBy(Section):
    pattern: str | None = None  # what it finds in a video's id is the group: its parts in brackets, if it has any
    table: str | None = None
    column: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        by_table = self.table is not None and self.column is not None and self.pattern is None
        by_pattern = self.table is None and self.column is None and self.pattern is not None
        require(by_table or by_pattern, "give either a pattern, or a table and a column.")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"the pattern is no regular expression ({error}). Mend it.") from None
        return self


def video_groups(group_by: GroupBy, videos: Sequence[str]) -> dict[str, str]:
    """The group of each video. Letter case and spacing do not tell groups apart."""
    if group_by.pattern is not None:
        return _by_pattern(group_by.pattern, videos)
    return _by_column(Path(str(group_by.table)), str(group_by.column), videos)


def _by_pattern(pattern: str, videos: Sequence[str]) -> dict[str, str]:
    groups = {}
    for video in videos:
        if not (match := re.search(pattern, video)):
            raise TadkitError(f"group_by: the pattern {pattern} is not found in the id '{video}'. Make it fit all ids.")
        groups[video] = fold(" ".join(match.groups("")) if match.groups() else match[0])
    return groups


def _by_column(path: Path, column: str, videos: Sequence[str]) -> dict[str, str]:
    table = read_any_table(path, {"video": _VIDEO_HEADINGS, column: []})
    typed = [split_video_name(name)[1] for name in table.texts("video")]
    actual = respellings(typed, videos)
    values: dict[str, set[str]] = defaultdict(set)
    for video, value in zip(typed, table.texts(column), strict=True):
        if value:
            values[actual.get(video, video)].add(fold(value))
    for video in videos:
        if len(values[video]) != 1:
            has = first_few(sorted(values[video])) or "none"
            raise TadkitError(f"{path}: each video needs one value under {column}, but '{video}' has {has}. Give one.")
    return {video: values[video].pop() for video in videos}
