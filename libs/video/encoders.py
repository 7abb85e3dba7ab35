"""Turning windows of pictures into feature rows, with an image model or a video model."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .bfloat16 import PackedResNet18


class Encoder(nn.Module):
    """Two stages, so that overlapping windows share the work that depends on one picture only."""

    mean: Tensor
    std: Tensor
    in_bfloat16 = False
    reach = 0  # the pictures to either side that `pictures` looks at, through adapters

    def __init__(
        self,
        network: nn.Module,
        call: Callable[[Tensor], Tensor],
        size: int,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.network, self.call, self.size = network, call, size
        self.register_buffer("mean", 255 * torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(-1, 1, 1))

    def pictures(self, pictures: Tensor) -> Tensor:
        """(N, size, size, 3) bytes -> (N, ...)."""
        return self.normalised(pictures)

    def normalised(self, pictures: Tensor) -> Tensor:
        """(..., size, size, 3) from 0 to 255 -> (..., 3, size, size), as the network takes them."""
        return (pictures.movedim(-1, -3) - self.mean) / self.std

    def example(self) -> Tensor:
        """The smallest input of `run_network`."""
        return self.mean.new_zeros(1, 3, self.size, self.size)

    def run_network(self, inputs: Tensor) -> Tensor:
        return self.call(inputs)

    def positions(self, window: int) -> Tensor:
        """Which of a window's pictures `rows` takes."""
        return torch.arange(window)

    def rows(self, windows: Tensor) -> Tensor:
        """(B, T, ...) -> (B, D) float32."""
        raise NotImplementedError


class ImageEncoder(Encoder):
    """`call` gives a feature map, (N, C, H, W), or tokens, (N, tokens, C). A row has 5C values.

    An image model sees no motion, and its pooled output hardly changes when something moves. So a row holds, for each
    channel, its mean over the window and four measures of how the map changes: see `describe_motion`.
    """

    def pictures(self, pictures: Tensor) -> Tensor:
        return self.run_network(self.normalised(pictures))

    def run_network(self, inputs: Tensor) -> Tensor:
        return as_map(self.call(inputs))

    def rows(self, windows: Tensor) -> Tensor:
        return _image_rows(_summaries(windows.float()))

    def rows_along(self, maps: Tensor, window: int, step: int) -> Tensor:
        """The `rows` of a window every `step` maps. Each map is summarised once, however many windows hold it."""
        return _image_rows(_summaries(maps[None].float())[0].unfold(0, window, step).movedim(-1, 1))


class PackedResNetEncoder(ImageEncoder):
    """Stands in for the encoder of a ResNet-18, on a CPU with bfloat16."""

    in_bfloat16 = True

    def __init__(self, network: nn.Module, size: int, mean: Sequence[float], std: Sequence[float]) -> None:
        packed = PackedResNet18(network.eval(), 255 * torch.tensor(mean), 255 * torch.tensor(std))
        super().__init__(nn.Identity(), packed, size, mean, std)

    def pictures(self, pictures: Tensor) -> Tensor:
        return self.call(pictures)


class VideoEncoder(Encoder):
    """`call` turns clips, (B, frames, 3, H, W), into (B, D). A window of another length is resampled evenly.

    With `ExtractorConfig.clip`, it gives all the rows of each clip: (B, rows, D).
    """

    frames: int
    time_steps: int | None = None  # of a clip's tokens, if they are known to be ordered by time

    def example(self) -> Tensor:
        return self.mean.new_zeros(1, self.frames, 3, self.size, self.size)

    def positions(self, window: int) -> Tensor:
        return ((torch.arange(self.frames) + 0.5) * window / self.frames).long()

    def rows(self, windows: Tensor) -> Tensor:
        return self.call(windows).flatten(0, -2)


def as_map(features: Tensor) -> Tensor:
    """(N, C, H, W), from that or from a square of patch tokens after a few class tokens, (N, tokens, C)."""
    if features.ndim == 4:
        return features
    side = math.isqrt(features.shape[1])
    return features[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)


def describe_motion(maps: Tensor) -> Tensor:
    """(B, T, C, H, W) -> (B, 4C): how much each channel changes, grows, moves right and moves down.

    The first is the mean absolute step between pictures. The others compare the window's later half with its earlier.
    """
    return _motion(_summaries(maps))


def _summaries(maps: Tensor) -> Tensor:
    """(B, T, C, H, W) -> (B, T, 4, C): each map's mean absolute step from the last, mean, and x and y moments."""
    steps = functional.pad(maps.diff(dim=1).abs().mean((3, 4)), (0, 0, 1, 0))
    # Positions of about unit variance keep the moments on the scale of the other parts.
    y, x = (math.sqrt(12) * ((torch.arange(n, device=maps.device) + 0.5) / n - 0.5) for n in maps.shape[3:])
    columns, lines = maps.mean(3), maps.mean(4)
    return torch.stack([steps, columns.mean(3), (columns * x).mean(3), (lines * y).mean(3)], dim=2)


def _motion(summaries: Tensor) -> Tensor:
    half = summaries.shape[1] // 2
    if half == 0:
        return torch.zeros_like(summaries[:, 0]).flatten(1)
    activity, moments = summaries[:, 1:, 0].mean(1), summaries[:, :, 1:]
    change = moments[:, -half:].mean(1) - moments[:, :half].mean(1)
    return torch.cat([activity, change.flatten(1)], dim=1)


def _image_rows(summaries: Tensor) -> Tensor:
    return torch.cat([summaries[:, :, 1].mean(1), _motion(summaries)], dim=1)
