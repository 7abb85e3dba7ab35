"""Annotations, feature files, and the data set that joins them. Torch is imported only to read `.pt` files."""

from ..formats.annotations import read_annotations
from .dataset import VideoDataset
from .features.rows import VideoFeatures, wrap_features

__all__ = ["VideoDataset", "VideoFeatures", "read_annotations", "wrap_features"]
