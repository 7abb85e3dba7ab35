"""Write one HTML page that sets runs side by side and opens offline.

It has their scores, error analyses, training curves and a timeline for each video, which plays the events.
"""

import argparse
from pathlib import Path

from ._options import add_plugin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plugin(parser)
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="folders from train, eval or score --out; the baseline first"
    )
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html")
    parser.add_argument(
        "--videos",
        nargs="+",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="where the videos to play are (default: where the features were extracted from, or beside them)",
    )
    parser.add_argument("--video", metavar="ID", help="also draw its boundary measures and transport, as PNG and PDF")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="one for each run (the folders' names)")
    parser.add_argument("--title", help="the page's heading")


def run(args: argparse.Namespace) -> None:
    from ..report import write_report

    written = write_report(
        args.runs, args.out, video=args.video, names=args.names, title=args.title, videos=args.videos
    )
    print(*written, sep="\n")
