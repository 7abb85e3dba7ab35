"""Exact optimal transport on a line."""

import torch
from torch import Tensor

from ...errors import TadkitError


def wasserstein_cost(mu: Tensor, nu: Tensor, *, power: float = 1.0) -> Tensor:
    """(B,) least costs of moving `mu` to `nu`, both (B, T) with rows that sum to 1, at |i - j|^power for power >= 1."""
    if power < 1:
        raise TadkitError(f"The exact cost needs a power of 1 or more, not {power}.")
    if power == 1:
        return (mu.double() - nu.double()).cumsum(-1)[:, :-1].abs().sum(-1).to(mu.dtype)
    # The best plan matches quantiles, and both quantile functions are constant between neighbouring levels.
    source, target = (measure.double().cumsum(-1) for measure in (mu, nu))
    source, target = source / source[:, -1:], target / target[:, -1:]
    levels = torch.cat([source, target], -1).sort(-1).values
    widths = levels.diff(dim=-1, prepend=torch.zeros_like(levels[:, :1]))
    distances = torch.searchsorted(source, levels) - torch.searchsorted(target, levels)
    return (widths * distances.abs().double() ** power).sum(-1).to(mu.dtype)
