"""The arguments that say how annotations are read."""

import argparse
from typing import Any


def add_reading(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("reading annotations")
    group.add_argument(
        "--format",
        metavar="NAME",
        help="table, frames, boris, elan, label-studio, via, activitynet, thumos, epic or charades "
        "(default: told from the content)",
    )
    group.add_argument(
        "--label-column",
        metavar="NAME",
        help="the column, tier or attribute with the labels; Subject+Behavior joins two; EPIC-Kitchens: verb or noun",
    )
    group.add_argument("--label-fps", type=float, metavar="FPS", help="the rate of annotations that count frames")
    group.add_argument(
        "--point-length", type=float, metavar="SECONDS", help="make a segment of this length around each point event"
    )
    group.add_argument(
        "--coder",
        action="append",
        metavar="NAME",
        help="whose labels to use where a video has several: an observation, annotator, tier or file. Repeat it for "
        "an order of preference; `all` joins them",
    )
    return group


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("format", "label_column", "label_fps", "point_length", "coder")}
