"""Tensor functions that know no model."""

from .nms import batched_nms
from .sinkhorn import Transport, sinkhorn_cost, sinkhorn_plan, sinkhorn_transport
from .wasserstein import wasserstein_cost

__all__ = ["Transport", "batched_nms", "sinkhorn_cost", "sinkhorn_plan", "sinkhorn_transport", "wasserstein_cost"]
