"""Score a trained detector on the validation videos.

On videos without labels, such as a benchmark's test subset, it writes a challenge submission instead.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ._options import add_config, positive_int, read_config

if TYPE_CHECKING:
    from ..config import Config
    from ..evaluation import Metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("ckpt", help="a checkpoint, or a run's folder")
    parser.add_argument("-epoch", "--epoch", type=int, default=-1, metavar="N", help="the epoch to take (the last)")
    parser.add_argument("-t", "--topk", type=int, default=-1, metavar="N", help="detections to keep for each video")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where the results go (the run's folder)")
    parser.add_argument("--saveonly", action="store_true", help="write eval_results.pkl, without fusion or scores")
    parser.add_argument("-p", "--print-freq", type=positive_int, metavar="N", help="ignored: a bar shows the progress")


def run(args: argparse.Namespace) -> None:
    if args.topk > 0:
        args.set = [*args.set, f"test_cfg.max_seg_num={args.topk}", "test_cfg.cap_steps=null"]
    cfg = read_config(args)
    from ..engine.scoring import evaluate_run

    epoch = args.epoch if args.epoch > 0 else None
    if metrics := evaluate_run(cfg, args.ckpt, epoch=epoch, out=args.out, save_only=args.saveonly):
        print_scores(metrics, cfg)


def print_scores(metrics: Metrics, cfg: Config) -> None:
    from ..evaluation.events import rating_text

    print(metrics.summary(Path(cfg.dataset.json_file).stem))
    if cfg.test_cfg.plain_words and metrics.events:
        print("The mAP rates a ranking of all candidates. What follows rates the events that `tadkit predict` lists.\n")
        print(rating_text(metrics.events))
