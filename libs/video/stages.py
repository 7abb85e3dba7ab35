"""A pretrained network as a row of stages, which can be run up to one of them, or from there on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

Run = Callable[[Tensor], Tensor]


def find_stages(network: nn.Module) -> list[nn.Module]:
    """Those that timm names for the model. Otherwise the blocks of the list that holds most of the weights."""
    described = getattr(network, "feature_info", None)
    if isinstance(described, list):
        stages = [network.get_submodule(entry["module"]) for entry in described]
        if stages := [stage for stage in stages if _weight_count(stage)]:
            return stages
    lists = [module for module in network.modules() if isinstance(module, nn.ModuleList | nn.Sequential)]
    return list(max(lists, key=_weight_count, default=[]))


def _weight_count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def hidden_state(output: Any) -> Tensor:
    """Of a stage, which may give its attention weights too."""
    return output[0] if isinstance(output, tuple) else output


def with_hidden_state(output: Any, hidden: Tensor) -> Any:
    return (hidden, *output[1:]) if isinstance(output, tuple) else hidden


@torch.no_grad()
def stage_outputs(run: Run, stages: list[nn.Module], example: Tensor) -> list[Any]:
    outputs: list[Any] = []
    hooks = [stage.register_forward_hook(lambda _, __, output: outputs.append(output)) for stage in stages]
    try:
        run(example)
    finally:
        for hook in hooks:
            hook.remove()
    return outputs


class _Reached(Exception):
    """Ends a forward pass early, with a stage's output as its argument."""


class Cut:
    """Splits `run` after the last of the `frozen` stages, and before that stage's hooks.

    No library offers to start a model in the middle, and what lies between the stages differs from model to model. So
    `after` calls the whole model on the small `example`, while the frozen stages hand back given values at no cost.
    """

    def __init__(self, run: Run, frozen: list[nn.Module], example: Tensor) -> None:
        self._run, self._frozen, self._example = run, frozen, example
        self._outputs = stage_outputs(run, frozen, example)

    @torch.no_grad()
    def before(self, inputs: Tensor) -> Tensor:
        forward = self._frozen[-1].forward

        def stop(*args: Any, **options: Any) -> None:
            raise _Reached(hidden_state(forward(*args, **options)))

        try:
            with _standing_in({self._frozen[-1]: stop}):
                self._run(inputs)
        except _Reached as reached:
            return reached.args[0]
        raise RuntimeError("its stages are not run in turn")

    def after(self, hidden: Tensor) -> Tensor:
        outputs = [*self._outputs[:-1], with_hidden_state(self._outputs[-1], hidden)]
        with _standing_in({stage: _giving(output) for stage, output in zip(self._frozen, outputs, strict=True)}):
            return self._run(self._example)


def _giving(output: Any) -> Callable[..., Any]:
    return lambda *args, **options: output


@contextmanager
def _standing_in(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module in forwards:
            del module.forward
