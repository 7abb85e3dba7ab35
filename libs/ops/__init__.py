"""Tensor functions that know no model."""

from .nms import batched_nms
from .transport import Transport, sinkhorn_cost, sinkhorn_plan, sinkhorn_transport
from .transport.exact import wasserstein_cost

__all__ = ["Transport", "batched_nms", "sinkhorn_cost", "sinkhorn_plan", "sinkhorn_transport", "wasserstein_cost"]
