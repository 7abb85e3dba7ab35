"""ResNet-18 and X-CLIP in bfloat16 on a CPU, with weights that are laid out once for oneDNN's kernels.

The operators are those that `torch.compile` emits for frozen models. Calling them here needs no compiler. Other models
stay in float32, because nobody has measured what rounding does to their features.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

_TYPICAL_TOKENS = 816  # a hint for the layout: 16 pictures of 51 tokens


def cpu_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


class PackedLinear(nn.Module):
    """Takes any floating type and gives bfloat16."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().bfloat16(), _TYPICAL_TOKENS)
        self.bias = linear.bias.detach().bfloat16()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs.bfloat16(), self.weight, self.bias, "none", [], "")


def pack_linear_layers(transformer: nn.Module) -> None:
    """The residual stream stays in float32, so rounding errors do not pile up in it."""
    for parent in list(transformer.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, PackedLinear(child))


class PackedConvolution:
    """A convolution and its batch normalisation, in one pass with what follows them."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        assert convolution.bias is not None
        self.geometry = (convolution.padding, convolution.stride, convolution.dilation, convolution.groups)
        weight = convolution.weight.detach().to(torch.bfloat16, memory_format=torch.channels_last)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry)
        self.bias = convolution.bias.detach().bfloat16()

    def __call__(self, maps: Tensor, activation: str = "relu") -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(maps, self.weight, self.bias, *self.geometry, activation, [], "")

    def add_to(self, shortcut: Tensor, maps: Tensor) -> Tensor:
        """relu(shortcut + convolution(maps)), in the memory of `shortcut`."""
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            shortcut, maps, self.weight, self.bias, *self.geometry, "add", None, "relu", [], None
        )


class PackedBlock:
    """timm's `BasicBlock`."""

    def __init__(self, block: Any) -> None:
        self.first = PackedConvolution(fuse_conv_bn_eval(block.conv1, block.bn1))
        self.second = PackedConvolution(fuse_conv_bn_eval(block.conv2, block.bn2))
        self.downsample = None if block.downsample is None else PackedConvolution(fuse_conv_bn_eval(*block.downsample))

    def __call__(self, maps: Tensor) -> Tensor:
        shortcut = maps if self.downsample is None else self.downsample(maps, "none")
        return self.second.add_to(shortcut, self.first(maps))


def max_pool(maps: Tensor) -> Tensor:
    """`max_pool2d(maps, 3, 2, 1)` for bfloat16 without negative values. Torch's also finds indices, and is slower."""
    pooled = maps.view(torch.int16)  # such floats sort as their bits do
    for dim in (2, 3):
        lines = pooled.movedim(dim, 0)
        middles, between = lines[::2].clone(), lines[1::2]
        before, after = middles[: len(between)], middles[1:]
        torch.maximum(before, between, out=before)
        torch.maximum(after, between[: len(after)], out=after)
        pooled = middles.movedim(0, dim)
    return pooled.view(torch.bfloat16)


class PackedResNet18:
    """(N, H, W, 3) bytes -> the last feature map, (N, 512, H / 32, W / 32). `mean` and `std` are (3,), up to 255."""

    def __init__(self, network: Any, mean: Tensor, std: Tensor) -> None:
        # bfloat16 holds whole numbers up to 256 exactly, but would round normalised colours. So only a whole number is
        # taken off each colour, and the rest of the normalisation moves into the first convolution.
        self.centre = mean.round().bfloat16()
        stem = fuse_conv_bn_eval(network.conv1, network.bn1)
        assert stem.bias is not None
        stem.weight.data /= std.view(-1, 1, 1)
        stem.bias.data -= stem.weight.data.sum((2, 3)) @ (mean - mean.round())
        self.stem = PackedConvolution(stem)
        stages = (network.layer1, network.layer2, network.layer3, network.layer4)
        self.blocks = [PackedBlock(block) for stage in stages for block in stage]

    def __call__(self, pictures: Tensor) -> Tensor:
        # Whole lines are subtracted at a time, since an inner loop over three colours is not vectorised.
        lines = pictures.flatten(2).bfloat16() - self.centre.repeat(pictures.shape[2])
        maps = max_pool(self.stem(lines.view(pictures.shape).permute(0, 3, 1, 2)))
        for block in self.blocks:
            maps = block(maps)
        return maps
