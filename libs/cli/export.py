"""Write a trained model as an ONNX or torch.export file, with its class names and time grid."""

import argparse
from pathlib import Path

from ..ownership import check_replaceable
from .predict import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--out", nargs="+", type=Path, required=True, metavar="FILE", help="NAME.onnx, or NAME.pt2 for torch.export"
    )


def run(args: argparse.Namespace) -> None:
    from ..config import parse_overrides
    from ..engine.inference.export import check_destination, export
    from ..engine.inference.trained import open_trained

    check_replaceable(*args.out)
    for path in args.out:
        check_destination(path)
    overrides = parse_overrides([*args.set, "devices=cpu", "runtime.precision=float32"])
    export(open_trained(args.ckpt, args.config, overrides), args.out)
    for path in args.out:
        print(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")
