"""Annotation files of every supported layout, read into `Annotations`."""

from pathlib import Path

from ...files import read_json
from ...structures import Annotations
from .activitynet import read_activitynet, write_annotations

__all__ = ["read_annotations", "write_annotations"]


def read_annotations(path: Path) -> Annotations:
    """The annotations as the file has them: nothing is cleaned."""
    return read_activitynet(path, read_json(path))
