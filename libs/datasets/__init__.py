"""Annotations, feature files, and the data set that joins them. Torch is imported only to read `.pt` files."""

from ..formats.annotations import read_annotations
from .dataset import VideoDataset
from .features.recordings import read_channels
from .features.rows import VideoFeatures, wrap_features

__all__ = ["VideoDataset", "VideoFeatures", "read_annotations", "read_channels", "wrap_features"]
