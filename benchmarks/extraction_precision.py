"""Processor time of extraction as it runs by default against float32, and how far the features differ.

The float32 side computes what release 0.1.0 did. The two take turns, video by video, on one thread. The time includes
decoding, and leaves out loading the model.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from tadkit.cli.extract import add_extractor_arguments, read_extractor_settings
from tadkit.video import Extractor, describe, find_videos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, help="video files, or folders of them")
    parser.add_argument("--count", type=int, default=10, help="how many of them to take")
    add_extractor_arguments(parser)
    args = parser.parse_args()
    torch.set_num_threads(1)
    settings = read_extractor_settings(args)
    sides = [Extractor(settings, "cpu", float32=True), Extractor(settings, "cpu")]
    seconds, features, length = [0.0, 0.0], [[], []], 0.0
    for video in find_videos(args.videos)[: args.count]:
        for side, extractor in enumerate(sides):
            start = time.process_time()
            rows, duration = extractor(video)
            seconds[side] += time.process_time() - start
            features[side].append(rows)
        length += duration
    exact, fast = map(np.concatenate, features)
    print(f"{length:.1f} s of video, {len(exact)} rows, {describe(settings)}")
    for extractor, spent in zip(sides, seconds, strict=True):
        print(f"{extractor.precision:9}{spent:8.2f} s{length / spent:8.2f} x real time")
    print(f"Speed-up: {seconds[0] / seconds[1]:.2f}")
    spread = exact.std(axis=0)
    errors = np.sqrt(np.mean((fast - exact) ** 2, axis=0))[spread > 0] / spread[spread > 0]
    print(f"Difference: {np.linalg.norm(fast - exact) / np.linalg.norm(exact):.1%} of the features' norm.")
    median, high = np.quantile(errors, [0.5, 0.99])
    print(f"Of a channel's standard deviation: {median:.1%} in the median channel, {high:.1%} at the 99th percentile.")


if __name__ == "__main__":
    main()
