"""One training step: forward, loss, backward, optimiser and EMA, with static shapes and no wait for the device."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as shape_config

from ...config import Config
from ...datasets.features.transforms import Scaling
from ...errors import TadkitError, error_summary, first_few
from ...modeling.detectors import Detector
from ...modeling.objective import Objective
from ...ops.distributed import rank, sum_over_processes, world_size
from ...ops.packing import Batch
from ...video.trainable import TrainableExtractor
from ..precision import working_dtype
from .cuda_graphs import CaptureObstacles, GraphedStep
from .frames import FrameObjective
from .optimizer import FlatOptimizer
from .schedule import ema_rate, faded_augmentation, learning_rate

_log = logging.getLogger(__name__)


class Stepper:
    """Trains `detector`, which it moves to `device` and to the working precision.

    With an `extractor`, the batches hold pictures, and its rows get the `scaling` here.
    """

    def __init__(
        self,
        detector: Detector[Any],
        cfg: Config,
        device: torch.device,
        steps_per_epoch: int,
        extractor: TrainableExtractor | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.cfg, self.steps_per_epoch, self.parts = cfg, steps_per_epoch, cfg.loader.micro_batches
        self.detector, self.objective = detector, Objective(detector, cfg).to(device).train()
        self.dtype = working_dtype(cfg, self.objective, device)
        if extractor is not None:
            extractor.compute_in(self.dtype)
            self.objective = FrameObjective(detector, cfg, extractor, scaling).to(device).train()
        self.optimizer = FlatOptimizer(self.objective, cfg, self.dtype)
        self.generator = (
            torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        )
        self.names: list[str] = []  # of the values that a step gives
        self.compiled: list[nn.Module] = []
        self.graphed: GraphedStep | None = None
        self._compiled_sizes: set[int] = set()
        # What the earlier parts of a step have given, if it has several.
        self._gradient_sum = self.optimizer.weights.new_zeros(sum(self.optimizer.sizes) if self.parts > 1 else 0)
        self._part_values: list[Tensor] = []

    def compile(self) -> None:
        """Compile each kind of repeated block once, for all lengths. That starts far sooner than the whole model."""
        self.compiled = [module for module in self.detector.modules() if getattr(module, "worth_compiling", False)]
        # Sizes that are equal by chance, such as a level's length and the model's width, must not count as one.
        shape_config.use_duck_shape = False
        # Otherwise a Python number becomes a tensor on the host, which a CUDA graph cannot hold.
        torch._dynamo.config.specialize_float = True
        for module in self.compiled:
            module.compile(dynamic=True)

    def capture(self, max_slots: int, example: Batch | None = None) -> None:
        """Replay steps as CUDA graphs, unless a plug-in's code shows on the `example` that it cannot be captured."""
        if example is not None and (obstacles := self.capture_obstacles(example)):
            _log.warning(
                "Training without CUDA graphs, because a plug-in waits for the device, has dynamic shapes or keeps "
                "state in Python (%s).",
                first_few(obstacles),
            )
            return
        changed = [self._gradient_sum] if self.parts > 1 else self.optimizer.changing_tensors()
        self.graphed = GraphedStep(max_slots, [*changed, *self.objective.buffers()], self.generator)

    def capture_obstacles(self, batch: Batch) -> list[str]:
        """The operators and attributes that keep a step from being replayed. Training is left as it was."""
        obstacles, states = CaptureObstacles(), [_python_state(self.objective)]
        with self._trial():
            for watcher in (nullcontext(), obstacles):  # the first pass may check a kernel, which it does only once
                with watcher:
                    self.objective(batch)["final_loss"].backward()
                states.append(_python_state(self.objective))
        changing = []
        for (module, name), value in states[2].items():
            earlier = states[1].get((module, name))
            if value is not earlier and (isinstance(value, Tensor) or value != earlier):
                changing.append(f"{type(module).__name__}.{name}")
                setattr(module, name, states[0].get((module, name), value))
        return list(dict.fromkeys([*obstacles.operators, *changing]))

    def __call__(self, batch: Batch, step: int, part: int = 0) -> Tensor:
        """Take step number `step`, or one part of it, both from 0.

        The last part gives the step's loss terms and the gradient's norm, on the device.
        """
        self.optimizer.learning_rate.fill_(learning_rate(self.cfg.opt, step, self.steps_per_epoch))
        self.optimizer.ema_rate.fill_(ema_rate(self.cfg.train_cfg, step))
        if self.cfg.train_cfg.fade_augmentation:
            self.objective.augmentation.fill_(faded_augmentation(self.cfg.opt, step, self.steps_per_epoch))
        # Dropout depends on the step alone, so a resumed run needs no stored random state.
        seed = hash((self.cfg.init_rand_seed, step, rank() * self.parts + part)) % 2**63
        (torch.manual_seed if batch.features.is_mps else self.generator.manual_seed)(seed)
        values = self._guarded(batch)
        if self.parts == 1:
            return values
        self._part_values.append(values)
        if part < self.parts - 1:
            return values
        values = self._update(self._gradient_sum / self.parts, torch.stack(self._part_values).mean(dim=0))
        self._gradient_sum.zero_()
        self._part_values.clear()
        return values

    def _guarded(self, batch: Batch) -> Tensor:
        """Compiling happens at the first batch of a size. If it fails there, the step is taken again without it."""
        # Several processes meet new sizes at different steps, but must call the loss together: they try only the first.
        slots = batch.features.shape[0] if world_size() == 1 else 0
        if self.compiled and slots not in self._compiled_sizes:
            self._compiled_sizes.add(slots)
            random_state = self.generator.get_state()
            try:
                with self._buffers_kept():
                    self.objective(batch)["final_loss"].backward()
            except torch.OutOfMemoryError, TadkitError:
                raise
            except Exception as error:  # the compilers and their toolchains fail in many ways
                _log.warning("Training goes on without torch.compile, which failed (%s).", error_summary(error))
                for module in self.compiled:
                    module._compiled_call_impl = None
                self.compiled = []
            self.generator.set_state(random_state)
        work = self._whole_step if self.parts == 1 else self._one_part
        return self.graphed(work, batch) if self.graphed else work(batch)

    def _whole_step(self, batch: Batch) -> Tensor:
        values = self._backward(batch)
        return self._update(self.optimizer.take_gradient(), values)

    def _one_part(self, batch: Batch) -> Tensor:
        values = self._backward(batch)
        self._gradient_sum += self.optimizer.take_gradient()
        return values

    def _backward(self, batch: Batch) -> Tensor:
        try:
            terms = self.objective(batch)
            terms["final_loss"].backward()
        except BaseException:
            self.objective.zero_grad()  # a capture that fails is followed by a plain step
            raise
        self.names = [*terms, "grad_norm"]
        return sum_over_processes(torch.stack(list(terms.values())))

    def _update(self, gradient: Tensor, values: Tensor) -> Tensor:
        norm = self.optimizer.step(gradient, values[self.names.index("final_loss")])
        return torch.cat([values, norm[None]])

    def loss_state(self) -> dict[str, Tensor]:
        """What the loss carries from step to step outside the `state_dict`, such as its normaliser."""
        stored = self.detector.state_dict().keys()
        return {name: each for name, each in self.detector.named_buffers() if each.ndim == 0 and name not in stored}

    def gradient_ratios(self, batch: Batch) -> dict[str, Tensor]:
        """The norm of each extra loss's gradient over that of the detection loss's. Training is left as it was."""
        parameters = list(self.optimizer.parameters.values())
        with self._trial():
            terms = self.objective(batch)
            norms = {
                name: sum_over_processes(flat_gradient(terms[f"{name}_loss"], parameters).float()).norm()
                for name in ("detection", *self.objective.weights)
            }
        detection = norms.pop("detection").clamp(min=1e-12)
        return {f"{name}_gradient_ratio": norm / detection for name, norm in norms.items()}

    @contextmanager
    def _trial(self) -> Iterator[None]:
        """For passes beside the training. They run without compiled blocks, which can be differentiated only once."""
        with self._buffers_kept(), torch.compiler.set_stance("force_eager") if self.compiled else nullcontext():
            yield

    @contextmanager
    def _buffers_kept(self) -> Iterator[None]:
        before = [(buffer, buffer.clone()) for buffer in self.objective.buffers()]
        try:
            yield
        finally:
            self.objective.zero_grad()
            for buffer, earlier in before:
                buffer.copy_(earlier)


def _python_state(model: nn.Module) -> dict[tuple[nn.Module, str], Any]:
    """The numbers and buffers that its modules' attributes name. A graph replays no Python that would rebind them."""
    state: dict[tuple[nn.Module, str], Any] = {}
    for module in model.modules():
        numbers = [(name, value) for name, value in vars(module).items() if isinstance(value, int | float)]
        state.update({(module, name): value for name, value in (*numbers, *module.named_buffers(recurse=False))})
    return state


def flat_gradient(term: Tensor, parameters: list[nn.Parameter]) -> Tensor:
    """The gradient of one term of a loss, as a vector. The graph is kept for the other terms."""
    if not term.requires_grad:  # it depends on frozen parameters alone
        return term.new_zeros(1)
    parts = torch.autograd.grad(term, parameters, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])
