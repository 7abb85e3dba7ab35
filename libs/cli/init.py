"""Make a folder that is ready to train, from your annotations and your videos or features.

Extracts features if needed, checks the data, and writes config.yaml and annotations.json. Run it again after
changing the labels: videos keep their side of the split, and a config that you edited is kept.
"""

import argparse
import math
import shlex
from pathlib import Path

from ..errors import TadkitError
from ._options import add_extractor_device, add_plugin, positive_int
from ._reading import add_reading, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plugin(parser)
    parser.add_argument(
        "--annotations",
        nargs="+",
        type=Path,
        required=True,
        metavar="FILE",
        help="a table of video,start,end,label; a file of BORIS, ELAN, Label Studio or VIA; the files of "
        "ActivityNet, THUMOS14, EPIC-Kitchens or Charades; or a folder of such files",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--videos", nargs="+", type=Path, default=(), metavar="DIR", help="video files, or folders")
    source.add_argument(
        "--features",
        nargs="+",
        type=Path,
        default=(),
        metavar="DIR",
        help="a folder of features, pose tracks or sensor tables, or an HDF5 file; several are joined",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to fill")
    parser.add_argument("--skip-missing", action="store_true", help="go on if some videos are missing or broken")

    group = parser.add_argument_group(
        "features", "With --videos these choose the extractor. With --features they say how the files were made."
    )
    group.add_argument("--model", help="with --videos: as for `tadkit extract`; by default resnet18, or xclip on a GPU")
    group.add_argument("--fps", type=_rate, help="frames a second that the extractor sees")
    group.add_argument("--stride", type=int, help="frames between rows; 0 if the rows are spread over each video")
    group.add_argument("--window", type=positive_int, help="frames that a row covers")
    group.add_argument("--size", type=positive_int, help="with --videos: pixels that a picture is scaled to")
    group.add_argument(
        "--train-extractor", action="store_true", help="with --videos: train the extractor too, which takes longer"
    )
    add_extractor_device(parser.add_argument_group("extraction", "With --videos: where and how the extractor runs."))

    add_reading(parser)

    group = parser.add_argument_group(
        "split", "For annotations without subsets. In an --out that has a split, videos keep their side."
    )
    group.add_argument(
        "--split-by", metavar="COLUMN", help="keep videos with the same value, such as a subject, together"
    )
    group.add_argument("--val-share", type=_share, default=0.2, metavar="P", help="share held out (default: 0.2)")
    group.add_argument("--seed", type=int, default=0, help="of the split (default: 0)")

    group = parser.add_argument_group("fine-tuning")
    group.add_argument("--from", dest="checkpoint", type=Path, metavar="CHECKPOINT", help="a checkpoint or a run")
    group.add_argument("--config", help="its config, if it is one of ActionFormer's checkpoints")

    group = parser.add_argument_group("sensor tables", "For CSV files with a clock, where init cannot tell by itself.")
    group.add_argument("--time-column", metavar="NAME", help="the column that says when each row was taken")
    group.add_argument("--time-unit", choices=("d", "h", "min", "s", "ms", "us", "ns"), help="of that column's numbers")
    group.add_argument(
        "--time-zero",
        choices=("first_row", "clock"),
        help="whether the annotations count from each table's first row, or use that column's own times",
    )


def run(args: argparse.Namespace) -> None:
    from ..config import load_config
    from ..formats.annotations import ReadOptions
    from ..project.create import Request, initialise
    from ..project.features import Sampling
    from ..project.sensors import Clock

    for option in ("model", "size", "train-extractor", "device", "float32"):
        if getattr(args, option.replace("-", "_")) and args.features:
            raise TadkitError(f"--{option} is for extracting features from videos. Leave it out, or use --videos.")
    if args.config and not args.checkpoint:
        raise TadkitError("--config describes a checkpoint to fine-tune. Add --from CHECKPOINT, or leave it out.")
    request = Request(
        annotations=args.annotations,
        out=args.out,
        videos=args.videos,
        features=args.features,
        sampling=Sampling(args.model, args.fps, args.stride, args.window, args.size),
        train_extractor=args.train_extractor,
        reading=ReadOptions(**reading_options(args), split_by=args.split_by),
        val_share=args.val_share,
        seed=args.seed,
        skip_missing=args.skip_missing,
        checkpoint=args.checkpoint,
        checkpoint_config=load_config(args.config) if args.config else None,
        clock=Clock(args.time_column, args.time_unit, args.time_zero),
        device=args.device,
        float32=args.float32,
    )
    outcome = initialise(request)
    print(outcome.checks.text(), end="")
    if outcome.kept_config:
        done = f"Updated the annotations. Kept {outcome.config}, which may hold your edits; delete it to get a new one."
    else:
        done = f"Wrote {outcome.config}."
    print(f"{done} Next: tadkit train {shlex.quote(str(outcome.config))}")


def _rate(text: str) -> float:
    return _between(text, 1e-6, 1e6)


def _share(text: str) -> float:
    return _between(text, 0, 1)


def _between(text: str, low: float, high: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low < number < high:
        raise argparse.ArgumentTypeError(f"expected a number between {low:g} and {high:g}, not '{text}'")
    return number
