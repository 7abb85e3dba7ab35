"""Time tadkit, with BMA on, beside ActionFormer, and print the table of docs/performance.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from timing import seconds
from workloads import write_data, write_detections

HERE = Path(__file__).resolve().parent
TADKIT = [sys.executable, "-m", "tadkit"]
Row = tuple[str, str, str, str, str]  # work, ActionFormer, tadkit, result, target


class Comparison:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.peer, self.annotations, self.work = args.actionformer, args.annotations.resolve(), work.resolve()
        self.every = args.every

    def config(self, name: str, device: str) -> str:
        """All of THUMOS14 on a GPU. ActivityNet's videos are all resized to one length, so a part of them will do."""
        every = (1 if device != "cpu" else self.every) * (10 if name == "anet_i3d" else 1)
        return str(write_data(name, self.annotations, self.work, every, device))

    def measure(self, side: str, task: str, **arguments: Any) -> dict[str, float]:
        if side == "actionformer" and not self.peer:
            return {}
        command = [sys.executable, HERE / f"measure_{side}.py", task, json.dumps(arguments)]
        return json.loads(_run(command, cwd=self.peer if side == "actionformer" else None).splitlines()[-1])

    def both(self, task: str, **arguments: Any) -> tuple[dict[str, float], dict[str, float]]:
        return self.measure("actionformer", task, **arguments), self.measure("tadkit", task, **arguments)

    def gpu(self) -> Iterator[Row]:
        if not torch.cuda.is_available():
            for work in ("training, THUMOS14 and ActivityNet", "whole `train.py`", "peak memory", "inference"):
                yield f"GPU {work}", "", "", "unmeasured: no GPU", ""
            return
        for name in ("anet_i3d", "thumos_i3d"):
            config = self.config(name, "cuda:0")
            theirs, ours = self.both("train", config=config, epochs=2, settings={"runtime.compile": True})
            yield _ratio(f"GPU training step, {name}, compiled", theirs, ours, "step", "50x")
            ours = self.measure("tadkit", "train", config=config, epochs=2, settings={"runtime.compile": False})
            yield _ratio(f"GPU training step, {name}, not compiled", theirs, ours, "step", "")
        yield _ratio("GPU peak memory, thumos_i3d", theirs, ours, "memory", "2x", "GiB")
        with tempfile.TemporaryDirectory() as cache:
            cold = os.environ | dict.fromkeys(
                ("TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), cache
            )
            ours = {
                "seconds": seconds(
                    lambda: _run([*TADKIT, "train", config, "--set", "train_cfg.bma.enabled=true"], env=cold)
                )
            }
        theirs = (
            {"seconds": seconds(lambda: _run([sys.executable, "train.py", config], cwd=self.peer))} if self.peer else {}
        )
        yield _ratio("GPU whole `train.py`, thumos_i3d, cold caches", theirs, ours, "seconds", "15x")
        theirs, ours = self.both("infer", config=config, settings={})
        yield _ratio(f"GPU inference with NMS, {ours['videos']} videos", theirs, ours, "seconds", "20x")

    def cpu(self) -> Iterator[Row]:
        config, plain = self.config("thumos_i3d", "cpu"), {"runtime.precision": "float32"}
        theirs, ours = self.both("train", config=config, epochs=1, settings={})
        yield _ratio("CPU training step, thumos_i3d", theirs, ours, "step", "4x")
        ours = self.measure("tadkit", "train", config=config, epochs=1, settings=plain)
        yield _ratio("The same in float32", theirs, ours, "step", "")
        theirs, ours = self.both("infer", config=config, settings={})
        yield _ratio(f"CPU inference with NMS, {ours['videos']} videos", theirs, ours, "seconds", "3x")
        yield _ratio(
            "The same in float32", theirs, self.measure("tadkit", "infer", config=config, settings=plain), "seconds", ""
        )

    def scoring(self) -> Iterator[Row]:
        for name in ("thumos_i3d", "anet_i3d"):
            theirs, ours = self.both("score", **write_detections(name, self.annotations, self.work))
            if theirs and abs(theirs["mAP"] - ours["mAP"]) > 1e-6:
                sys.exit(f"The two evaluators disagree on {name}: {theirs['mAP']} and {ours['mAP']}")
            yield _ratio(f"mAP of {ours['count']:,} detections", theirs, ours, "seconds", "100x")

    def bma(self) -> Iterator[Row]:
        device = "cuda:0" if torch.cuda.is_available() else "cpu"
        for recipe in ("thumos_i3d", "thumos_i3d_fcos", "thumos_i3d_afsd", "thumos_i3d_tridet"):
            share = self.measure("tadkit", "bma_share", config=self.config("thumos_i3d", device), recipe=recipe)
            result = f"{share['time']:.1%} of time, {share['memory']:.1%} of memory"
            yield f"BMA's share of a step, {recipe}, T = 2304, {device}", "", "", result, "under 5%"

    def startup(self) -> Iterator[Row]:
        for work, words in [
            ("`tadkit --help`", ["--help"]),
            ("A config error", ["train", "demo", "--set", "opt.epoch=1"]),
        ]:
            times = [
                seconds(lambda words=words: subprocess.run([*TADKIT, *words], capture_output=True)) for _ in range(5)
            ]
            yield work, "", f"{statistics.median(times):.3g} s", "", "under 0.5 s"


def _run(command: list[Any], **options: Any) -> str:
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr}")
    return result.stdout


def _ratio(work: str, theirs: dict[str, float], ours: dict[str, float], key: str, target: str, unit: str = "s") -> Row:
    shown = [f"{side[key] / (2**30 if unit == 'GiB' else 1):.3g} {unit}" if side else "" for side in (theirs, ours)]
    return work, shown[0], shown[1], f"{theirs[key] / ours[key]:.1f}x" if theirs else "", target


def main() -> None:
    groups = ["gpu", "cpu", "scoring", "bma", "startup"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotations", type=Path, required=True, help="a folder with thumos14.json and anet1.3.json")
    parser.add_argument("--actionformer", type=Path, help="a working checkout; without one, tadkit is timed alone")
    parser.add_argument("--rows", nargs="+", choices=groups, default=groups)
    parser.add_argument("--every", type=int, default=8, help="the CPU rows use every n-th video (8)")
    parser.add_argument("--work", type=Path, help="where to keep the generated features, up to 10 GB (temporary)")
    args = parser.parse_args()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} CPU threads, {gpu}\n")
    print("| Work | ActionFormer | tadkit | Result | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        (work := args.work or Path(temporary)).mkdir(parents=True, exist_ok=True)
        for group in args.rows:
            for row in getattr(Comparison(args, work), group)():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
