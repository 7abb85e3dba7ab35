"""Count how often torch.compile compiles each kind of block in a few steps, and how often it finds one in its cache.

The model has the config's levels at a small width. Run it twice with `--backend inductor` to see the cache at work.
"""

import argparse
import functools
import time
from unittest.mock import patch

import torch
from torch._dynamo.eval_frame import _debug_get_cache_entry_list
from torch._dynamo.utils import counters
from trainers import Stepper

from tadkit.config import load_config
from tadkit.modeling.detectors import build_detector
from tadkit.ops.packing import Batch, Packing

WIDTH = 64


def batch_of(lengths: list[int], packing: Packing) -> Batch:
    ends = torch.tensor([0] + [packing.footprint(length, packing.min_length) for length in lengths]).cumsum(0)
    zeros = torch.zeros(len(lengths), dtype=torch.int64)
    segments, labels = torch.tensor([3.0, 20.0]).repeat(len(lengths), 1, 1), zeros[:, None]
    features, padded = torch.randn(int(ends[-1]), WIDTH), zeros + packing.min_length
    return Batch(features, ends[:-1], torch.tensor(lengths), zeros, padded, segments, labels, packing.min_length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", nargs="?", default="thumos_i3d")
    parser.add_argument("--backend", default="aot_eager")
    args = parser.parse_args()
    widths = dict.fromkeys(("dataset.input_dim", "model.embd_dim", "model.fpn_dim", "model.head_dim"), WIDTH)
    cfg = load_config(args.config, {"runtime.precision": "float32", **widths})
    detector = build_detector(cfg)
    stepper = Stepper(detector, cfg, torch.device("cpu"), 100)
    with patch("torch.compile", functools.partial(torch.compile, backend=args.backend)):
        stepper.compile()
    start = time.process_time()
    full = cfg.dataset.max_seq_len
    for step, lengths in enumerate(([full, full], [full // 3, full // 2], [100, 64], [31, full])):
        stepper(batch_of(lengths, detector.packing), step)
    for kind in dict.fromkeys(type(each) for each in detector.modules() if getattr(each, "worth_compiling", False)):
        print(f"{kind.__name__}: {len(_debug_get_cache_entry_list(kind.forward.__code__))} compiled")
    hits, misses = (counters["aot_autograd"][f"autograd_cache_{each}"] for each in ("hit", "miss"))
    print(f"{hits} found in the cache, {misses} not; {time.process_time() - start:.1f} s in this process")


if __name__ == "__main__":
    main()
