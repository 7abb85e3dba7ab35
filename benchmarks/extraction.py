"""Compares the speed of extraction with that of decoding alone and of the model alone."""

import argparse
import time
from contextlib import closing
from pathlib import Path

from tadkit.cli.extract import add_extractor_arguments, read_extractor_settings
from tadkit.video import Extractor, describe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a short one: its sampled pictures are kept in memory")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    add_extractor_arguments(parser)
    args = parser.parse_args()
    extractor = Extractor(read_extractor_settings(args))
    runs = []
    for _ in range(args.repeats):
        start = time.perf_counter()
        with closing(extractor.read(args.video)) as reading:
            batches = list(reading.batches)
        decoded = time.perf_counter()
        list(extractor.encode(batches))
        encoded = time.perf_counter()
        features, duration = extractor(args.video)
        runs.append((decoded - start, encoded - decoded, time.perf_counter() - encoded))
    decoding, model, both = map(min, zip(*runs, strict=True))
    print(
        f"{args.video.name}: {duration:.1f} s -> {features.shape}, {extractor.device}, {describe(extractor.settings)}"
    )
    for name, seconds in (("decoding alone", decoding), ("model alone", model), ("extraction", both)):
        print(f"{name:15}{seconds:8.2f} s{duration / seconds:8.1f} x real time")
    print(f"Extraction runs at {max(decoding, model) / both:.0%} of the speed of the slower part.")


if __name__ == "__main__":
    main()
