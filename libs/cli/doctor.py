"""Describe this machine, and check each fast path on it against its plain reference.

It takes about a minute and needs no data. The output leaves out your name and home folder, so it can be pasted into a
bug report. Exits with 1 if a check fails.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="run only these, by their names in the output")
    parser.add_argument("--device", help="cpu, mps, or cuda:0 and so on (the first GPU, or else the CPU)")


def run(args: argparse.Namespace) -> int:
    from ..doctor import examine

    healthy = examine(args.device, args.checks, show=lambda line: print(line, flush=True))
    return 0 if healthy else 1
