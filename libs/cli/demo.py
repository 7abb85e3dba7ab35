"""Train and score a small detector on synthetic data, to see that everything works."""

import argparse
from pathlib import Path

from ._options import add_set


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_set(parser)


def run(args: argparse.Namespace) -> None:
    from ..config import load_config, parse_overrides
    from ..config.loading import SHIPPED

    folder = Path(load_config(SHIPPED / "demo.yaml").dataset.json_file).parent
    cfg = load_config(SHIPPED / "demo.yaml", parse_overrides(args.set))
    from ..datasets.synthetic import write_synthetic
    from ..engine.scoring import evaluate_run
    from ..engine.training.trainer import train

    write_synthetic(folder, only_missing=True)
    run = train(cfg, "demo", print_freq=50, ckpt_freq=0)
    if metrics := evaluate_run(cfg, run):
        print(metrics.summary("synthetic data"))
