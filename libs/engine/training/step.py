"""One training step: forward, loss, backward, optimiser and EMA, with static shapes and no wait for the device."""

import warnings
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ...config import Config
from ...modeling.detectors import Detector
from ...modeling.objective import Objective
from ...ops.distributed import rank, sum_over_processes, world_size
from ...ops.packing import Batch
from ..runtime import working_dtype
from .cuda_graphs import GraphedStep
from .optimizer import FlatOptimizer
from .schedule import ema_rate, learning_rate


class Stepper:
    """Trains `detector`, which it moves to `device` and to the working precision."""

    def __init__(self, detector: Detector[Any], cfg: Config, device: torch.device, steps_per_epoch: int) -> None:
        self.cfg, self.steps_per_epoch = cfg, steps_per_epoch
        self.detector = detector.to(device).train()
        self.dtype = working_dtype(cfg, detector, device)
        self.optimizer = FlatOptimizer(detector, cfg, self.dtype)
        self.objective = Objective(detector, cfg.train_cfg.bma, cfg.train_cfg.feature_noise)
        self.module: nn.Module = self.objective
        if world_size() > 1:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the new name is not in torch 2.11
                self.module = DistributedDataParallel(self.objective, broadcast_buffers=False)
        self.generator = (
            torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        )
        self.names: list[str] = []  # of the values that a step gives
        self.compiled = False
        self.graphed: GraphedStep | None = None

    def compile(self) -> None:
        """Compile each kind of repeated block once, for all lengths. That starts far sooner than the whole model."""
        self.compiled = True
        torch._dynamo.config.optimize_ddp = False  # it would split each block into several graphs
        for module in self.detector.modules():
            if getattr(module, "worth_compiling", False):
                module.compile(dynamic=True)

    def capture(self, max_slots: int) -> None:
        self.graphed = GraphedStep(max_slots)

    def __call__(self, batch: Batch, step: int) -> Tensor:
        """Take step number `step` (from 0). Gives the loss terms and the gradient's norm, on the device."""
        self.optimizer.learning_rate.fill_(learning_rate(self.cfg.opt, step, self.steps_per_epoch))
        self.optimizer.ema_rate.fill_(ema_rate(self.cfg.train_cfg, step))
        # Dropout depends on the step alone, so a resumed run needs no stored random state.
        self.generator.manual_seed(hash((self.cfg.init_rand_seed, step, rank())) % 2**63)
        return self.graphed(self._step, batch) if self.graphed else self._step(batch)

    def _step(self, batch: Batch) -> Tensor:
        terms = self.module(batch)
        (terms["final_loss"] * world_size()).backward()  # the terms are shares of a sum, and DDP takes a mean
        values = sum_over_processes(torch.stack(list(terms.values())))
        self.names = [*terms, "grad_norm"]
        norm = self.optimizer.step(values[self.names.index("final_loss")])
        return torch.cat([values, norm[None]])

    def loss_state(self) -> dict[str, Tensor]:
        """What the loss carries from step to step, such as its normaliser."""
        return {name: buffer for name, buffer in self.detector.named_buffers() if buffer.ndim == 0}

    def bma_gradient_ratio(self, batch: Batch) -> Tensor:
        """The norm of BMA's gradient over that of the detection loss's. Training is left as it was."""
        before = {name: buffer.clone() for name, buffer in self.loss_state().items()}
        parameters, norms = list(self.detector.parameters()), []
        # Compiled blocks can be differentiated only once.
        with torch.compiler.set_stance("force_eager") if self.compiled else nullcontext():
            terms = self.objective(batch)
        for name in ("bma_loss", "detection_loss"):
            gradient = sum_over_processes(flat_gradient(terms[name], parameters).float())
            norms.append(gradient.dot(gradient).sqrt())
        for name, buffer in self.loss_state().items():
            buffer.copy_(before[name])
        return norms[0] / norms[1].clamp(min=1e-12)


def flat_gradient(term: Tensor, parameters: list[nn.Parameter]) -> Tensor:
    """The gradient of one term of a loss, as a vector. The graph is kept for the other terms."""
    parts = torch.autograd.grad(term, parameters, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])
