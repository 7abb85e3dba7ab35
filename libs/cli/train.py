"""Train a detector."""

import argparse
import os
import shlex
from pathlib import Path

from ._options import add_config, positive_int, read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--output", metavar="NAME", help="the end of the run's name (default: the time)")
    parser.add_argument("--resume", metavar="RUN", help="continue from a checkpoint, or from a run's last one")
    parser.add_argument(
        "--folds", type=positive_int, metavar="K", help="train K models that each leave out some videos, and join them"
    )
    parser.add_argument(
        "-p", "--print-freq", type=positive_int, default=10, metavar="N", help="log the losses every N steps (10)"
    )
    parser.add_argument(
        "-c",
        "--ckpt-freq",
        type=int,
        metavar="N",
        help="save every N epochs (5, or a tenth of a longer run; 0: at the end)",
    )


def run(args: argparse.Namespace) -> None:
    cfg = read_config(args)
    from ..engine.training.trainer import train
    from ..evaluation import read_results
    from ..evaluation.events import rating_text
    from ..formats.run_folder import fold_count
    from ..studies.cross_validation import train_folds

    name = Path(args.config).name.removesuffix(".yaml")
    options = {key: getattr(args, key) for key in ("output", "resume", "print_freq", "ckpt_freq")}
    folds = args.folds or (args.resume and fold_count(Path(args.resume)))
    folder = train_folds(cfg, folds, name, **options) if folds else train(cfg, name, **options)
    if os.environ.get("RANK", "0") == "0":
        if folds and (events := read_results(folder).events):
            print(f"\n{rating_text(events)}\n")
        plugins = [word for plugin in args.plugin for word in ("--plugin", plugin)]
        print(f"Finished: {folder}")
        print(f"To score it: {shlex.join(['tadkit', 'eval', str(folder / 'config.yaml'), str(folder), *plugins])}")
        print(f"To use it:   {shlex.join(['tadkit', 'predict', str(folder), *plugins])} FILE...")
