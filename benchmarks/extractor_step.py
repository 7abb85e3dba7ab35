"""Times a training step against the extractor's own forward and backward pass on the same pictures.

    python benchmarks/extractor_step.py CONFIG [--steps 20] [--set KEY=VALUE ...]

Nothing is cached, so every step decodes its crops. The extractor's own pass has its pictures decoded beforehand.
"""

import argparse
import time
from collections.abc import Callable

import torch

from tadkit.config import load_config, parse_overrides
from tadkit.engine.runtime import own_device, prepare_process
from tadkit.engine.training.trainer import Trainer


def seconds_of(work: Callable[[], None], device: torch.device) -> tuple[float, float]:
    """On the clock, and of processor time."""
    start = time.perf_counter(), time.process_time()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start[0], time.process_time() - start[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--set", nargs="+", default=[])
    args = parser.parse_args()
    cfg = load_config(args.config, {"dataset.train_extractor.cache_gb": 0} | parse_overrides(args.set))
    prepare_process(cfg)
    trainer, device = Trainer(cfg), own_device(cfg)
    extractor = trainer.extractor
    assert extractor is not None, "the config does not train its extractor"
    batches = list(trainer.batches.between(0, args.steps))

    def extractor_alone() -> None:
        for batch in batches:
            torch.cat(extractor.rows([each.crop for each in batch.filmed])).square().mean().backward()
            extractor.parts.zero_grad()

    def whole_steps() -> None:
        trainer.step = 0
        for _ in trainer.take_steps(args.steps):
            pass

    whole_steps()  # kernels are chosen for each new shape
    alone, whole = seconds_of(extractor_alone, device), seconds_of(whole_steps, device)
    for clock, own, step in zip(("wall", "processor"), alone, whole, strict=True):
        own, step = own / args.steps, step / args.steps
        print(f"{clock} time: extractor {own:.3f} s, step {step:.3f} s ({step / own - 1:+.1%})")
    if device.type == "cuda":
        print(f"peak memory: {torch.cuda.max_memory_reserved() / 1e9:.1f} GB reserved")


if __name__ == "__main__":
    main()
