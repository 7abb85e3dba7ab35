"""Count the operators of a GPU's training step and the memory that they move, on tensors that hold no data.

Views and bare allocations do not count. An operator moves each of its tensors once, and twice if it updates it in
place. Each launch of a Triton kernel is one operator. To count another checkout, put its `.typing` on PYTHONPATH.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from trainers import Stepper

from tadkit.config import Config, load_config
from tadkit.modeling.detectors import build_detector
from tadkit.ops.packing import Batch, Packing

FREE = {"_unsafe_view", "empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "promote_types"}
READ_NOTHING = {"new_zeros", "new_ones", "new_full", "zeros_like", "ones_like", "full_like", "fill_", "zero_"}
UPDATED_BY_KERNELS = {"weights_ptr", "mean_ptr", "square_ptr", "ema_ptr"}
SEGMENTS = 128  # the most that a training video of THUMOS14 has


class Costs(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name == "_fused_adamw_":  # it needs data, and writes the weights, the scaled gradient and both moments
            return self.add(name, tree_leaves([args, args[:4]]))
        result = func(*args, **(kwargs or {}))
        if func.is_view or name in FREE or torch.Tag.inplace_view in func.tags:
            return result
        if name == "convolution":  # as in cuDNN, and unlike on the meta device, the result has the input's layout
            result = result.contiguous(memory_format=suggest_memory_format(args[0]))
        read = [args, kwargs]
        if name in READ_NOTHING:
            read = []
        elif name == "copy_":
            read = [args[1]]
        self.add(name, tree_leaves([read, result]))
        return result

    def add(self, name: str, values: Iterable[Any]) -> None:
        self.calls[name] += 1
        self.bytes[name] += sum(distinct_bytes(value) for value in values if isinstance(value, Tensor))

    def launch(self, kernel: Any, *args: Any, **_: Any) -> None:
        updated = [value for name, value in zip(kernel.arg_names, args, strict=False) if name in UPDATED_BY_KERNELS]
        self.add(f"Triton {kernel.__name__}", [*args, *updated])


def distinct_bytes(tensor: Tensor) -> int:
    repeats = torch.Size(size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride == 0)
    return tensor.nbytes // max(repeats.numel(), 1)


def full_batch(cfg: Config, packing: Packing) -> Batch:
    clips, length = cfg.loader.batch_size, cfg.dataset.max_seq_len
    features = torch.empty(clips * packing.footprint(length, length), cfg.dataset.width, dtype=torch.bfloat16)
    starts, lengths, offsets, padded = torch.empty(4, clips, dtype=torch.int64)
    segments, labels = torch.empty(clips, SEGMENTS, 2), torch.empty(clips, SEGMENTS, dtype=torch.int64)
    return Batch(features, starts, lengths, offsets, padded, segments, labels, length).to(torch.device("meta"))


def count(cfg: Config, triton: bool) -> Costs:
    costs, detector = Costs(), build_detector(cfg)
    stepper = Stepper(detector, cfg, torch.device("meta"), 100)
    batch = full_batch(cfg, detector.packing)
    with ExitStack() as stack:
        if triton and find_spec("tadkit.ops.fused"):
            from tadkit.ops.fused import gpu

            stack.enter_context(patch.object(gpu, "DEVICE_TYPE", "meta"))
            stack.enter_context(patch.object(gpu, "works", return_value=True))
            stack.enter_context(patch("triton.JITFunction.run", lambda *args, **options: costs.launch(*args)))
        with costs:
            stepper(batch, 0)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", nargs="?", default="thumos_i3d")
    parser.add_argument("--no-bma", action="store_true")
    parser.add_argument("--no-triton", action="store_true", help="count the layers and the optimiser without it")
    parser.add_argument("--details", action="store_true", help="list the operators")
    args = parser.parse_args()
    cfg = load_config(args.config, {"runtime.precision": "bfloat16", "train_cfg.bma.enabled": not args.no_bma})
    costs = count(cfg, not args.no_triton)
    if args.details:
        for name, size in costs.bytes.most_common():
            print(f"{costs.calls[name]:5} {size / 1e6:8.1f} MB  {name}")
    print(f"{costs.calls.total():,} operators, {costs.bytes.total() / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
