"""Summarise a config's data, and list every problem with it.

Reads all the training and validation features. Exits with 1 if there is a problem that would stop training or scoring.
"""

import argparse
from typing import TYPE_CHECKING

from ._options import add_config, read_config

if TYPE_CHECKING:
    from ..config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    print_check(read_config(args))


def print_check(cfg: "Config") -> None:
    from ..datasets.problems import refuse
    from ..engine.checks import check_config
    from ..engine.data_summary import summarise

    report = check_config(cfg)
    if summary := summarise(report.datasets):
        print(summary, end="\n\n")
    if report.flaws:
        print("Flaws that do not stop training:", *report.flaws, sep="\n  ", flush=True)
    refuse(report.problems, limit=None)
    print("No problems found.")
