"""Turn videos into feature files with a pretrained model.

Writes <id>.npy for each video, and features.json. Run it again to resume or to add videos.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import TadkitError, first_few
from ._options import add_extractor_device, positive_int

if TYPE_CHECKING:
    from ..config.dataset import ExtractorConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO", help="video files, or folders of them")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the features")
    add_extractor_arguments(parser)
    add_extractor_device(parser)


def add_extractor_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds --model, --fps, --window and --stride. Each is None unless it is given."""
    parser.add_argument(
        "--model",
        help="xclip (the default), resnet18 (light, for CPUs), vjepa2 (large, for GPUs), or the hub name or folder of "
        "a timm or transformers model",
    )
    parser.add_argument("--fps", type=float, help="frames sampled per second (default: by the model)")
    parser.add_argument("--window", type=positive_int, help="frames that a feature row covers (default: by the model)")
    parser.add_argument("--stride", type=positive_int, help="frames between feature rows (default: by the model)")


def read_extractor_settings(args: argparse.Namespace) -> "ExtractorConfig":
    from ..video import resolve_settings

    return resolve_settings(args.model, args.fps, args.window, args.stride)


def run(args: argparse.Namespace) -> None:
    from ..video import extract_videos

    settings = read_extractor_settings(args)
    result = extract_videos(args.videos, args.out, settings, device=args.device, float32=args.float32)
    if result.videos:
        seconds = sum(video.duration for video in result.videos.values())
        rows = sum(video.rows for video in result.videos.values())
        new = len(result.videos) - len(result.skipped)
        print(
            f"{args.out}: {new} extracted, {len(result.skipped)} already done; "
            f"{seconds:.1f} s of video, {rows} rows of width {result.width}"
        )
    if result.failures:
        raise TadkitError(
            f"no features for {first_few(list(result.failures))}. Mend the files named above and run again."
        )
