"""Processor time of a training step on one thread, in this checkout and in another, which take turns."""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def take_steps(checkout: Path, config: Path, precision: str, steps: int, pipe: Connection) -> None:
    """Each time that it is asked to, train on the same first batches, and send the seconds of a step."""
    sys.path.insert(0, str(checkout / ".typing"))
    from trainers import build_trainer

    trainer = build_trainer(config, {"devices": "cpu", "runtime.precision": precision})
    while pipe.recv():
        start = time.process_time()
        for step, batch in enumerate(trainer.batches.between(0, steps)):
            trainer.stepper(batch, step)
        pipe.send((time.process_time() - start) / steps)


def compare(checkouts: list[Path], config: Path, precision: str, steps: int, rounds: int) -> list[float]:
    """The median for each checkout. The first round warms up, and does not count."""
    context, pipes, workers = multiprocessing.get_context("spawn"), [], []
    for checkout in checkouts:
        ours, theirs = context.Pipe()
        arguments = checkout, config, precision, steps, theirs
        workers.append(context.Process(target=take_steps, args=arguments, daemon=True))
        workers[-1].start()
        theirs.close()
        pipes.append(ours)
    times: list[list[float]] = [[] for _ in checkouts]
    for _ in range(1 + rounds):
        for pipe, own_times in zip(pipes, times, strict=True):
            pipe.send(True)
            own_times.append(pipe.recv())
    for pipe, worker in zip(pipes, workers, strict=True):
        pipe.send(False)
        worker.join()
    return [statistics.median(own_times[1:]) for own_times in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--against", type=Path, required=True, help="the other checkout, such as a release")
    parser.add_argument("--precision", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--steps", type=int, default=5, help="in a round (5)")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    for precision in args.precision:
        theirs, ours = compare([args.against, ROOT], args.config, precision, args.steps, args.rounds)
        print(f"{precision}: {theirs * 1000:.1f} ms there, {ours * 1000:.1f} ms here, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
