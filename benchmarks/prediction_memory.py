"""The peak memory of a batch of prediction on a GPU, at the largest size and at the one chosen for the detector.

    python benchmarks/prediction_memory.py [CONFIG ...]

It needs no GPU: the batch is traced on fake tensors. Weights and the workspaces of libraries are not counted.
"""

import sys

import torch
from torch._subclasses import FakeTensorMode

from tadkit.config import load_config
from tadkit.datasets.batching import example_batch
from tadkit.engine.inference.batch_size import GPU_SLOTS, gpu_slots
from tadkit.engine.precision import cast_parameters
from tadkit.modeling.detectors import build_detector
from tadkit.ops.tensor_memory import TensorMemory


def peak_gib(detector, cfg, dtype, slots):
    length = min(cfg.dataset.max_seq_len, 1024)
    clips = slots // detector.packing.footprint(length, 2 * length)
    batch = example_batch(cfg, detector.packing, [length] * clips, dtype=dtype, quantum=slots // 16)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.no_grad():
        batch = batch._replace(**{name: mode.from_tensor(each) for name, each in batch.tensors().items()})
        with TensorMemory() as memory:
            detector.decode(detector(batch))
    return (memory.peak + batch.features.nbytes) / 2**30


for name in sys.argv[1:] or ["thumos_i3d", "thumos_i3d_fcos", "thumos_i3d_tridet", "thumos_i3d_afsd", "anet_i3d_afsd"]:
    for dtype in (torch.float32, torch.bfloat16):
        cfg = load_config(name)
        detector = build_detector(cfg).eval()
        cast_parameters(detector, dtype)
        chosen = gpu_slots(detector, cfg, torch.device("cpu"), dtype)
        peaks = [f"{slots} slots {peak_gib(detector, cfg, dtype, slots):.2f} GiB" for slots in (GPU_SLOTS, chosen)]
        print(name, dtype, " -> ".join(peaks), flush=True)
