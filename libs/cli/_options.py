"""Arguments that several verbs share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..config import Config


def add_plugin(parser: argparse.ArgumentParser) -> None:
    """`main` loads them before the verb runs."""
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="run your own code that registers a detector, backbone or loss; repeat it for several",
    )


def add_set(parser: argparse.ArgumentParser) -> None:
    """A verb that takes a config's keys also takes the plug-ins that add keys."""
    add_plugin(parser)
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="override keys, as in opt.epochs=10"
    )


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a YAML file, or the name of a shipped config")
    add_set(parser)


def read_config(args: argparse.Namespace) -> Config:
    from ..config import load_config, parse_overrides

    return load_config(args.config, parse_overrides(args.set))


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not '{text}'")
    return int(text)


def add_extractor_device(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--device", help="cpu, cuda:N or mps; the last two have never been run (default: the first CUDA GPU, or cpu)"
    )
    parser.add_argument("--float32", action="store_true", help="never compute in 16 bits: slower, and more exact")
