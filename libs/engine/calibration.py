"""What a run measures on its videos for the sake of prediction. A checkpoint stores it as plain values."""

from pydantic import BaseModel, ConfigDict

from ..datasets import VideoDataset
from ..datasets.features.transforms import Scaling


class Calibration(BaseModel):
    """Every field has a default, which is what a checkpoint without it gets."""

    model_config = ConfigDict(frozen=True)


def calibrate_on_training(dataset: VideoDataset, scaling: Scaling | None) -> Calibration:
    """The part that needs no trained model. Validation adds the rest."""
    return Calibration()
