"""Summarise a config's data, and list every problem with it.

Reads all the training and validation features. Exits with 1 if there is a problem that would stop training or scoring.
"""

import argparse

from ._options import add_config, read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    from ..engine.checks import check_config
    from ..formats.findings import refuse

    report = check_config(read_config(args))
    print(report.text(), end="", flush=True)
    refuse(report.problems, limit=None)
    print("No problems found.")
