"""Tensor functions that know no model."""

from .nms import batched_nms
from .sinkhorn import Transport, sinkhorn, sinkhorn_cost, sinkhorn_plan
from .wasserstein import wasserstein_cost

__all__ = ["Transport", "batched_nms", "sinkhorn", "sinkhorn_cost", "sinkhorn_plan", "wasserstein_cost"]
