"""Kill training at random moments, resume it, and compare the result bit for bit with a run that was left alone.

Every other kill waits for a checkpoint to be half written. The exit status is 1 if any result differs.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

import torch
from tqdm import tqdm

from tadkit.config import Config, load_config
from tadkit.datasets.synthetic import write_synthetic
from tadkit.engine.checkpoints import find_checkpoint
from tadkit.engine.training.trainer import train

CONFIG = """
base: demo.yaml
root: .
devices: [cpu]
dataset: {json_file: annotations.json, feat_folder: features, max_seq_len: 96}
opt: {epochs: 3, warmup_epochs: 1}
train_cfg: {dropout: 0.1}
"""


def run(cfg: Config, folder: Path) -> None:
    torch.set_num_threads(1)
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a kill would leave behind
    train(cfg, resume=folder, output=folder.name.removeprefix("run_"), ckpt_freq=1)


def identical(first: Path, second: Path) -> bool:
    a, b = torch.load(find_checkpoint(first)), torch.load(find_checkpoint(second))
    return all(torch.equal(a[key][name], b[key][name]) for key in ("state_dict", "state_dict_ema") for name in a[key])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills, rng = parser.parse_args().kills, random.Random(0)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tadkit.engine.training.trainer", "torch._dynamo"])

    def start(folder: Path) -> multiprocessing.process.BaseProcess:
        folder.mkdir(parents=True, exist_ok=True)
        process = context.Process(target=run, args=(cfg, folder))
        process.start()
        return process

    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_synthetic(root, training=8, validation=1)
        (root / "config.yaml").write_text(CONFIG)
        cfg, alone = load_config(root / "config.yaml"), root / "ckpt/run_alone"
        process, began = start(alone), time.monotonic()  # `start` returns once the server has imported torch
        process.join()
        seconds = time.monotonic() - began
        done = same = in_saves = attempts = 0
        while done < kills:
            attempts += 1
            process = start(folder := root / f"ckpt/run_{attempts}")
            process.join(rng.uniform(0, seconds))
            while done % 2 and process.is_alive() and not any(folder.glob(".partial-*.tar")):
                time.sleep(0.001)
            process.kill()
            process.join()
            if process.exitcode == 0:  # it finished first
                seconds *= 0.8
                continue
            done, in_saves = done + 1, in_saves + any(folder.glob(".partial-*.tar"))
            process = start(folder)
            process.join()
            same += process.exitcode == 0 and identical(alone, folder)
    print(f"{same} of {kills} killed runs resumed to identical weights; {in_saves} were killed during a save")
    return int(same < kills)


if __name__ == "__main__":
    sys.exit(main())
