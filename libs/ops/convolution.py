"""Convolution and pooling along the slots of (slots, channels) tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .fused.gpu import with_kernel
from .linear import linear


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> Tensor:
    """With 'same' zero padding, and the weights of a `Conv1d`."""
    kernel = weight.shape[2]
    if kernel == groups == 1:
        return linear(x if stride == 1 else x[::stride], weight.squeeze(2), bias)
    if stride > 1 and groups > 1 and x.is_cpu and x.dtype == torch.bfloat16 and x.requires_grad:
        return convolve(x, weight, bias, 1, groups)[::stride]  # oneDNN has no quick backward pass for this stride
    return _as_sequence(F.conv2d(_as_image(x), weight.unsqueeze(2), bias, (1, stride), (0, kernel // 2), groups=groups))


@with_kernel("pooling")
def masked_max_pool(x: Tensor, readable: Tensor, keep: Tensor, stride: int) -> Tensor:
    """The maximum of the `readable` ones among `stride` + 1 slots, times `keep`. Both masks are columns of 0 and 1."""
    image = _as_image(torch.add(x, readable - 1, alpha=1e9))
    return _as_sequence(F.max_pool2d(image, (1, stride + 1), (1, stride), (0, stride // 2))) * keep


def _as_image(x: Tensor) -> Tensor:
    """A channels-last (1, C, 1, n) view: the layout for which the convolution libraries need no copy."""
    return x.reshape(1, 1, *x.shape).permute(0, 3, 1, 2)


def _as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(0, 2)
