"""What the trainer and the predictor know about a detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import TadkitError
from ...ops.packing import Batch, Level, Packing, Points
from ..layers import upsample
from ..step_head import StepHead


class Candidates(NamedTuple):
    """One segment for each of P points, before any threshold or NMS."""

    bounds: Tensor  # (P, 2) steps from the start of the clip
    scores: Tensor  # (P, K) from 0 to 1; 0 at points outside the clips
    clip: Tensor  # (P,) the clip
    position: Tensor  # (P,) steps from the start of the clip
    level: Tensor  # (P,) `test_cfg.pre_nms_topk` applies to each level

    @staticmethod
    def around(points: Points, offsets: Tensor, scores: Tensor) -> Candidates:
        """From (P, 2) distances to the start and the end, in strides."""
        left, right = (offsets * points.stride[:, None]).unbind(dim=1)
        bounds = torch.stack([points.position - left, points.position + right], dim=1)
        return Candidates(bounds, scores * points.valid[:, None], points.clip, points.position, points.level)


class Evidence(NamedTuple):
    """Where a detector sees boundaries, at every feature step. BMA's input."""

    values: Tensor | tuple[Tensor, Tensor]  # (B, span) foreground trajectory, or start and end responses
    mask: Tensor  # (B, span)


class Detector[Outputs](nn.Module, ABC):
    """A detector computes in the precision of its parameters, which is that of `batch.features`, and gives float32.

    On the fast path, shapes depend only on the batch's shapes and no method waits for the device. A detector that
    breaks this trains without CUDA graphs. Whatever `loss` carries from step to step goes in a buffer; checkpoints
    keep those that are persistent or scalars.
    """

    packing: Packing
    candidates_per_point = 1  # consecutive rows of `decode`, the best first
    step_head: StepHead  # only with `model.step_head`

    @property
    def members(self) -> list[Detector[Any]]:
        """The detectors that are trained side by side. Only an ensemble has others than itself."""
        return [self]

    @abstractmethod
    def forward(self, batch: Batch) -> Outputs:
        """The same in training and in evaluation mode, apart from dropout."""

    @abstractmethod
    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """Named terms, with their weighted sum as `final_loss`."""

    @abstractmethod
    def decode(self, outputs: Outputs) -> Candidates: ...

    def evidence(self, outputs: Outputs, source: str | None) -> Evidence:
        """For BMA. `source` is `train_cfg.bma.source`; None leaves the choice to the detector."""
        raise TadkitError(f"{type(self).__name__} has no `evidence` method, which BMA needs. Add it, or turn BMA off.")

    def pyramid_features(self, outputs: Outputs) -> tuple[list[Tensor], Sequence[Level]]:
        """For a step head: a (slots, width) tensor for each level that the heads see, and all the levels."""
        features, levels = getattr(outputs, "features", None), getattr(outputs, "levels", None)
        if features is None or levels is None:
            raise TadkitError(
                f"{type(self).__name__}'s outputs have no `features` and `levels`, which a step head needs. Add them, "
                "or set model.step_head=false and another train_cfg.bma.source than head."
            )
        return features, levels

    def coverage(self, outputs: Outputs) -> Tensor:
        """(N, K) how much of each step each class covers, by the step head."""
        return self.step_head(*self.pyramid_features(outputs)).sigmoid()

    def can_match(self, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(N,) whether training has a point for each of (N, 2) segments, in steps, in a video of `rows` (N,) steps."""
        return np.ones(len(bounds), bool)


def trajectory(foreground: Tensor, levels: Sequence[Level], steps: Level, source: str | None) -> Evidence:
    """Evidence from the (P,) foreground probabilities of `levels`, end to end. `steps` is the level of stride 1."""
    parts = zip(foreground.split([level.clip.shape[0] for level in levels]), levels, strict=True)
    repeated = [upsample(part, level.stride) for part, level in list(parts)[: 1 if source == "finest" else None]]
    return Evidence(*steps.unpack(torch.stack(repeated).amax(dim=0)))
