"""The sum of a skip path and a branch that is dropped for some of the clips."""

from torch import Tensor

from .fused.gpu import with_kernel


@with_kernel("residual")
def add_branch(
    skip: Tensor, branch: Tensor, scale: Tensor, keep: Tensor, clip: Tensor, draws: Tensor, drop: float
) -> Tensor:
    """Add the (n, C) `branch` times the (C,) `scale` and the (n, 1) `keep`.

    `clip` is (n,), and `draws` has a number from 0 to 1 for each clip. Where that is below `drop`, the branch is left
    out. The other clips make up for it.
    """
    kept = ((draws >= drop) / (1 - drop)).to(keep.dtype)
    return (branch * scale * (keep * kept.index_select(0, clip)[:, None])).add_(skip)
