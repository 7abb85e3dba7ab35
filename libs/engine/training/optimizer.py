"""Clipping, AdamW or SGD, and the EMA, on one flat vector of all parameters."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from ...config import Config
from ...config.schema import OptConfig
from ...errors import TadkitError, first_few
from ...ops.distributed import copy_from_first_process, sum_over_processes
from ...ops.fused import gpu
from ...ops.packing import round_up
from ..checkpoints import EXTRACTOR
from ..precision import cast_parameters, full_precision_parameters

_STATES = {"AdamW": ("exp_avg", "exp_avg_sq"), "SGD": ("momentum_buffer",)}
_BETAS, _EPS = (0.9, 0.999), 1e-8
_ALIGNMENT = 8  # elements; GPU kernels want each parameter to start on 16 bytes


class Group(NamedTuple):
    """Parameters that share a learning rate and a weight decay."""

    names: list[str]
    rate_factor: float
    weight_decay: float


def stored_name(name: str) -> str:
    """A checkpoint names an objective's tensors as the detector does, and as ActionFormer's checkpoints do."""
    return name.removeprefix("detector.")


def _in_member(name: str) -> str:
    return re.sub(r"^member\.\d+\.", "", name)


def _decayed_names(model: nn.Module) -> set[str]:
    layers = (name for name, module in model.named_modules() if isinstance(module, nn.Conv1d | nn.Linear))
    return {stored_name(f"{name}.weight") for name in layers}


def parameter_groups(model: nn.Module, opt: OptConfig) -> list[Group]:
    """For each rate, the parameters with weight decay and those without. Frozen ones are left out.

    The names are sorted, which is the order of the optimiser's state in ActionFormer's files.
    """
    decayed = _decayed_names(model)
    named = {stored_name(name): parameter for name, parameter in model.named_parameters()}
    factors = dict.fromkeys(named, 1.0)
    for start in sorted(opt.rate_factors, key=len):  # the longest has the last word
        chosen = [name for name in named if f"{_in_member(name)}.".startswith(f"{start}.")]
        if not chosen:
            starts = list(dict.fromkeys(_in_member(name).partition(".")[0] for name in named))
            raise TadkitError(
                f"opt.rate_factors: no parameter's name starts with '{start}'. Try {first_few(starts, 12)}."
            )
        factors.update(dict.fromkeys(chosen, opt.rate_factors[start]))
    trained = sorted(name for name, parameter in named.items() if parameter.requires_grad and factors[name] > 0)
    if not trained:
        raise TadkitError("all of the model's parameters are frozen. Raise one of opt.rate_factors above 0.")
    groups = []
    for factor in sorted({factors[name] for name in trained}, reverse=True):
        names = [name for name in trained if factors[name] == factor]
        groups.append(Group([name for name in names if name in decayed], factor, opt.weight_decay))
        groups.append(Group([name for name in names if name not in decayed], factor, 0.0))
    return [group for group in groups if group.names]


class FlatOptimizer:
    """Takes over a model's parameters: they become views of one vector in `dtype`, backed by float32 master weights.

    Nothing in `step` waits for the device, and its rates are tensors, so a CUDA graph can replay it.
    """

    def __init__(self, model: nn.Module, cfg: Config, dtype: torch.dtype) -> None:
        self.model, self.opt, self.clip = model, cfg.opt, cfg.train_cfg.clip_grad_l2norm
        opt, tuning = cfg.opt, cfg.dataset.train_extractor
        if hasattr(model, EXTRACTOR):
            opt = opt.model_copy(update={"rate_factors": {EXTRACTOR: tuning.rate_factor, **opt.rate_factors}})
        self.groups = parameter_groups(model, opt)
        named = {stored_name(name): parameter for name, parameter in model.named_parameters()}
        self.parameters = {name: named[name] for group in self.groups for name in group.names}
        # Frozen parameters have no optimiser state and no average; this is their one exact copy.
        self.frozen = {
            each.requires_grad_(False): each.detach() for name, each in named.items() if name not in self.parameters
        }
        self.room = {name: round_up(parameter.numel(), _ALIGNMENT) for name, parameter in self.parameters.items()}
        self.sizes = [sum(self.room[name] for name in group.names) for group in self.groups]
        self.weights = _joined([parameter.detach() for parameter in self.parameters.values()])
        copy_from_first_process([self.weights])
        self.working = self.weights.to(dtype)
        cast_parameters(model, dtype)
        exact, masters = full_precision_parameters(model), self.views(self.weights)
        for name, view in self.views(self.working).items():
            named[name].data = masters[name] if named[name] in exact else view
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

    def model_state(self, vector: Tensor) -> dict[str, Tensor]:
        """The model's whole `state_dict`, with the trained parameters from `vector`. Nothing is copied."""
        views = self.views(vector)
        exact: dict[Tensor, Tensor] = {parameter: views[name] for name, parameter in self.parameters.items()}
        exact.update(self.frozen.items())
        state = self.model.state_dict(keep_vars=True)
        return {stored_name(name): exact.get(tensor, tensor).detach() for name, tensor in state.items()}

    def take_gradient(self) -> Tensor:
        """The parameters' gradients as one vector, added up over all processes. They are dropped from the model."""
        gradients = []
        for parameter in self.parameters.values():
            # Autograd gives a gradient its parameter's layout.
            gradients.append(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad)
            parameter.grad = None
        return sum_over_processes(_joined(gradients))

    @torch.no_grad()
    def step(self, gradient: Tensor, loss: Tensor) -> Tensor:
        """Apply the gradient, and give its norm. Once this or `loss` has not been finite, the weights stay."""
        one_pass = self._has_kernel(gradient)
        if one_pass:
            norm = torch.linalg.vector_norm(gradient, dtype=torch.float32)
        else:
            gradient = gradient.float()
            norm = gradient.dot(gradient).sqrt()
        self.halted.masked_fill_(~(norm + loss).isfinite(), 1)
        divisor = ((norm + 1e-6) / self.clip).clamp(min=1) if self.clip > 0 else torch.ones_like(norm)
        if one_pass:
            self._update_in_one_pass(gradient, divisor)
        else:
            self._update(gradient, divisor)
        return norm

    def _has_kernel(self, gradient: Tensor) -> bool:
        def check() -> None:
            from ...ops.fused.adamw import verify

            verify(gradient.device, gradient.dtype, self.working.dtype)

        suits = self.opt.type == "AdamW" and gpu.has_kernels(self.working)
        return suits and gpu.works("AdamW", gradient.device, [gradient.dtype], check)

    def _update_in_one_pass(self, gradient: Tensor, divisor: Tensor) -> None:
        from ...ops.fused.adamw import Scalars, Vectors, update

        whole = Vectors(gradient, self.weights, self.state["exp_avg"], self.state["exp_avg_sq"], self.ema, self.working)
        taken = 1 - self.halted
        for group, count, *parts in zip(
            self.groups, self.counts, *(each.split(self.sizes) for each in whole), strict=True
        ):
            scalars = Scalars(count.add_(taken), self._rate_of(group), self.ema_rate, divisor, self.halted)
            update(Vectors(*parts), scalars, group.weight_decay, _BETAS, _EPS)

    def _rate_of(self, group: Group) -> Tensor:
        return self.learning_rate if group.rate_factor == 1 else self.learning_rate * group.rate_factor

    def _update(self, gradient: Tensor, divisor: Tensor) -> None:
        vectors = [vector.split(self.sizes) for vector in (self.weights, gradient, *self.state.values())]
        for n, group in enumerate(self.groups):
            weights, gradients, *states = ([parts[n]] for parts in vectors)
            options: dict[str, Any] = {
                "lr": self._rate_of(group),
                "weight_decay": group.weight_decay,
                "grad_scale": divisor,
                "found_inf": self.halted,
                "fused": True,
                "maximize": False,
            }
            if self.opt.type == "AdamW":
                options.update(amsgrad=False, beta1=_BETAS[0], beta2=_BETAS[1], eps=_EPS)
                adamw(weights, gradients, states[0], states[1], [], [self.counts[n]], **options)
            else:
                options.update(momentum=self.opt.momentum, dampening=0.0, nesterov=False)
                sgd(weights, gradients, list(states[0]), **options)
        self.ema.lerp_(self.weights, self.ema_rate)
        self.working.copy_(self.weights)

    def changing_tensors(self) -> list[Tensor]:
        """All that `step` writes to, the weights first."""
        return [self.weights, self.working, self.ema, *self.state.values(), *self.counts, self.halted]

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state, as `torch.optim` would save it for the separate parameters."""
        states = {key: snapshot(self.views(vector.cpu())) for key, vector in self.state.items()}
        entries = {
            index: {key: state[name] for key, state in states.items()} for index, name in enumerate(self.parameters)
        }
        settings: dict[str, Any] = {"momentum": self.opt.momentum, "dampening": 0, "nesterov": False}
        if self.opt.type == "AdamW":
            settings, count = {"betas": _BETAS, "eps": _EPS, "amsgrad": False}, self.counts[0].cpu()
            for entry in entries.values():
                entry["step"] = count.clone()
        index = {name: n for n, name in enumerate(self.parameters)}
        groups = [
            {
                **settings,
                "lr": self.learning_rate.item() * group.rate_factor,
                "initial_lr": self.opt.learning_rate * group.rate_factor,
                "weight_decay": group.weight_decay,
                "params": [index[name] for name in group.names],
                "param_names": group.names,
            }
            for group in self.groups
        ]
        return {"state": entries, "param_groups": groups}

    @torch.no_grad()
    def restore(self, weights: Mapping[str, Tensor], ema: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
        """The inverse of `model_state` and `state_dict`. What was frozen or absent then starts with an empty state."""
        for vector, stored in ((self.ema, ema), (self.weights, weights)):
            for name, tensor in self.model_state(vector).items():
                tensor.copy_(stored.get(name, tensor))
        for parameter, exact in self.frozen.items():
            parameter.copy_(exact)
        self.working.copy_(self.weights)

        names = [name for group in state["param_groups"] for name in group.get("param_names", ())]
        if not names:  # ActionFormer's files and version 1 have the two plain groups, by their order alone
            decayed = _decayed_names(self.model)
            names = sorted(weights, key=lambda name: (name not in decayed, name))
        entries = {name: state["state"][index] for index, name in enumerate(names)}
        for key, vector in self.state.items():
            for name, view in self.views(vector).items():
                if name in entries:
                    view.copy_(entries[name][key])
        for count in self.counts:
            count.fill_(float(state["state"][0].get("step", 0)))


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the CPU, in the ordinary layout."""
    return {name: each.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, each in tensors.items()}


def _joined(tensors: list[Tensor]) -> Tensor:
    """Dense tensors end to end, each in the order of its memory, with zeros up to the next aligned place."""
    zeros, parts = tensors[0].new_zeros(_ALIGNMENT), []
    for tensor in tensors:
        parts.append(tensor.as_strided((tensor.numel(),), (1,)))
        if spare := -tensor.numel() % _ALIGNMENT:
            parts.append(zeros[:spare])
    return torch.cat(parts)
