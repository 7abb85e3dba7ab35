"""Clipping, AdamW or SGD, and the EMA, each as one pass over one flat vector of all parameters."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from ...config import Config
from ...ops.packing import round_up

_STATES = {"AdamW": ("exp_avg", "exp_avg_sq"), "SGD": ("momentum_buffer",)}
_BETAS, _EPS = (0.9, 0.999), 1e-8
_ALIGNMENT = 8  # elements; GPU kernels want each parameter to start on 16 bytes


def parameter_groups(model: nn.Module) -> tuple[list[str], list[str]]:
    """Names with and without weight decay, each sorted: the order of the optimiser state in ActionFormer's files."""
    decayed = {f"{name}.weight" for name, module in model.named_modules() if isinstance(module, nn.Conv1d | nn.Linear)}
    return sorted(decayed), sorted(name for name, _ in model.named_parameters() if name not in decayed)


class FlatOptimizer:
    """Takes over a model's parameters: they become views of one vector in `dtype`, backed by float32 master weights.

    Nothing in `step` waits for the device, and its rates are tensors, so a CUDA graph can replay it.
    """

    def __init__(self, model: nn.Module, cfg: Config, dtype: torch.dtype) -> None:
        self.opt, self.clip = cfg.opt, cfg.train_cfg.clip_grad_l2norm
        self.groups = parameter_groups(model)
        named = dict(model.named_parameters())
        self.parameters = {name: named[name] for group in self.groups for name in group}
        self.room = {name: round_up(parameter.numel(), _ALIGNMENT) for name, parameter in self.parameters.items()}
        self.sizes = [sum(self.room[name] for name in group) for group in self.groups]
        self.weights = _joined([parameter.detach() for parameter in self.parameters.values()])
        self.working = self.weights.to(dtype)
        for name, view in self.views(self.working).items():
            named[name].data = view
        self.ema = self.weights.clone()
        self.state = {name: torch.zeros_like(self.weights) for name in _STATES[self.opt.type]}
        self.counts = [self.weights.new_zeros(()) for _ in self.groups]
        self.learning_rate, self.ema_rate, self.halted = (self.weights.new_zeros(()) for _ in range(3))

    def views(self, vector: Tensor) -> dict[str, Tensor]:
        """A vector like `weights`, by parameter name."""
        parts = vector.split(list(self.room.values()))
        return {
            name: part.as_strided(parameter.shape, parameter.stride())
            for (name, parameter), part in zip(self.parameters.items(), parts, strict=True)
        }

    @torch.no_grad()
    def step(self, loss: Tensor) -> Tensor:
        """Apply and drop the parameters' gradients, and give their norm.

        From the first time that the norm or `loss` is not finite, the weights no longer change.
        """
        gradient = self._take_gradient()
        norm = gradient.dot(gradient).sqrt()
        self.halted.masked_fill_(~(norm + loss).isfinite(), 1)
        scale = ((norm + 1e-6) / self.clip).clamp(min=1) if self.clip > 0 else None
        common: dict[str, Any] = {"fused": True, "grad_scale": scale, "found_inf": self.halted, "maximize": False}
        vectors = (self.weights, gradient, *self.state.values())
        groups = zip(*(vector.split(self.sizes) for vector in vectors), strict=True)
        for group, count, decay in zip(groups, self.counts, (self.opt.weight_decay, 0.0), strict=True):
            lists: list[Any] = [[part] for part in group]
            common.update(lr=self.learning_rate, weight_decay=decay)
            if self.opt.type == "AdamW":
                adamw(
                    lists[0],
                    lists[1],
                    lists[2],
                    lists[3],
                    [],
                    [count],
                    amsgrad=False,
                    beta1=_BETAS[0],
                    beta2=_BETAS[1],
                    eps=_EPS,
                    **common,
                )
            else:
                sgd(*lists, momentum=self.opt.momentum, dampening=0.0, nesterov=False, **common)
        self.ema.lerp_(self.weights, self.ema_rate)
        self.working.copy_(self.weights)
        return norm

    def _take_gradient(self) -> Tensor:
        gradients = []
        for name, parameter in self.parameters.items():
            assert parameter.grad is not None, f"{name} takes no part in the loss"
            gradients.append(parameter.grad)  # autograd gives it the parameter's layout
            parameter.grad = None
        return _joined(gradients).float()

    def snapshot(self, vector: Tensor) -> dict[str, Tensor]:
        """A copy of a vector on the CPU, as ordinary tensors by parameter name."""
        views = self.views(vector.cpu())
        return {name: view.clone(memory_format=torch.contiguous_format) for name, view in views.items()}

    def state_dict(self) -> dict[str, Any]:
        """The state as `torch.optim` would save it for the separate parameters."""
        states = {key: self.snapshot(vector) for key, vector in self.state.items()}
        is_adam, count = self.opt.type == "AdamW", self.counts[0].cpu()
        settings = (
            {"betas": _BETAS, "eps": _EPS, "amsgrad": False}
            if is_adam
            else {"momentum": self.opt.momentum, "dampening": 0, "nesterov": False}
        )
        settings |= {"lr": self.learning_rate.item(), "initial_lr": self.opt.learning_rate}
        names, decayed = [*self.groups[0], *self.groups[1]], len(self.groups[0])
        return {
            "state": {
                index: {key: state[name] for key, state in states.items()}
                | ({"step": count.clone()} if is_adam else {})
                for index, name in enumerate(names)
            },
            "param_groups": [
                settings | {"weight_decay": self.opt.weight_decay, "params": list(range(decayed))},
                settings | {"weight_decay": 0.0, "params": list(range(decayed, len(names)))},
            ],
        }

    def restore(self, weights: Mapping[str, Tensor], ema: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
        """The inverse of `snapshot` and `state_dict`."""
        entries = {name: state["state"][index] for index, name in enumerate([*self.groups[0], *self.groups[1]])}
        sources = [(self.weights, weights), (self.ema, ema)]
        sources += [
            (vector, {name: entry[key] for name, entry in entries.items()}) for key, vector in self.state.items()
        ]
        for vector, values in sources:
            for name, view in self.views(vector).items():
                view.copy_(values[name])
        for count in self.counts:
            count.fill_(float(state["state"][0].get("step", 0)))
        self.working.copy_(self.weights)


def _joined(tensors: list[Tensor]) -> Tensor:
    """Dense tensors end to end, each in the order of its memory, with zeros up to the next aligned place."""
    zeros, parts = tensors[0].new_zeros(_ALIGNMENT), []
    for tensor in tensors:
        parts.append(tensor.as_strided((tensor.numel(),), (1,)))
        if spare := -tensor.numel() % _ALIGNMENT:
            parts.append(zeros[:spare])
    return torch.cat(parts)
