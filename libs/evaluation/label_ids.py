"""Detections whose labels are the annotations' `label_id` numbers, as in ActionFormer's results."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..errors import TadkitError, first_few
from ..structures import Detections

_NUMBER = re.compile(r"([0-9]{1,9})(\.0)?")  # a data frame may have made floats of them


def has_label_ids(detections: Detections, classes: Sequence[str]) -> bool:
    """Whether the labels are numbers that stand for `classes`, which are in the order of their ids, and not names."""
    ids = _ids(detections)
    if not ids:
        return False
    names = [label for label in detections.classes if label in classes]
    if not names:
        return True
    if len(names) == len(ids) or max(ids) >= len(classes):
        return False
    if all(classes[int(float(name))] == name for name in names):  # both readings agree on these
        return True
    raise TadkitError(
        f"The detections' labels may be label_id numbers or names: some ({first_few(names, 3)}) are names of classes "
        "too, and others are not. Write the classes' names in the detections, and remove those of no class."
    )


def named_by_id(detections: Detections, classes: Sequence[str]) -> Detections:
    """With the name of the class that each label is the id of."""
    if detections.classes and not _ids(detections):
        raise TadkitError(
            f"The detections' labels ({first_few(detections.classes, 3)}) are not label_id numbers. Mend them."
        )
    names = [classes[n] if n < len(classes) else f"label_id {n}" for n in _ids(detections)]
    return replace(detections, classes=tuple(names))


def _ids(detections: Detections) -> list[int]:
    """One for each label. Empty unless all are whole numbers."""
    numbers = [_NUMBER.fullmatch(label) for label in detections.classes]
    if not all(numbers):
        return []
    return [int(number[1]) for number in numbers if number]
