"""Score anyone's detections against annotations, and show where they go wrong.

Needs no model. Videos and classes are matched by name. Given two annotation files, or two coders of one, it
says how well they agree.
"""

import argparse
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._reading import add_reading, reading_options

MAX_THRESHOLDS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "detections",
        type=Path,
        help="ActivityNet JSON, a table of video,start,end,label,score, eval_results.pkl, or a coder's annotations",
    )
    parser.add_argument("annotations", type=Path, help="the ground truth")
    parser.add_argument("--subset", metavar="NAME", help="the videos to score; needed if the file has several subsets")
    parser.add_argument(
        "--tiou",
        nargs="+",
        type=_thresholds,
        default=[_thresholds("0.3:0.1:0.7")],
        metavar="T",
        help="thresholds, or FIRST:STEP:LAST (default 0.3:0.1:0.7, as on THUMOS14; ActivityNet uses 0.5:0.05:0.95)",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="rate the detections above P as events (default: all of a list of events; the best cut of a ranked list)",
    )
    parser.add_argument("--clean", action="store_true", help="drop repeated and empty instances first, as `eval` does")
    parser.add_argument("--feat-stride", type=_positive, metavar="FRAMES", help="also give boundary errors in steps")
    parser.add_argument("--fps", type=_positive, help="with --feat-stride: replaces the annotations' frame rates")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write metrics.json and the tables there")
    group = add_reading(parser)
    group.add_argument("--first-coder", metavar="NAME", help="to compare two coders: the one in the first file")


def run(args: argparse.Namespace) -> None:
    from ..evaluation import scoring
    from ..evaluation.summaries import agreement, summary_tables

    with _logged_afterwards(scoring.log):  # the tables would push the notices out of view
        results = scoring.score_files(
            args.detections,
            args.annotations,
            subset=args.subset,
            tiou=list(dict.fromkeys(threshold for group in args.tiou for threshold in group)),
            clean=args.clean,
            feat_stride=args.feat_stride,
            fps=args.fps,
            out=args.out,
            threshold=args.threshold,
            first_coder=args.first_coder,
            **reading_options(args),
        )
        print("\n".join(table.text() for table in summary_tables(results).values()))
        print(f"Average mAP: {100 * results.average_mAP:.2f} (%)", flush=True)
        if measures := agreement(results):
            *_, both = measures.values()
            print(f"Average agreement (F1): {100 * sum(both) / len(both):.2f} (%)", flush=True)


@contextmanager
def _logged_afterwards(log: logging.Logger) -> Iterator[None]:
    records: list[logging.LogRecord] = []

    def hold_back(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    log.addFilter(hold_back)
    try:
        yield
    finally:
        log.removeFilter(hold_back)
        for record in records:
            log.handle(record)


def _thresholds(text: str) -> list[float]:
    try:
        first, step, last = map(float, text.split(":")) if ":" in text else (float(text), 1.0, float(text))
        if 0 < first <= last <= 1 and step >= 1 / MAX_THRESHOLDS:
            return [round(first + n * step, 9) for n in range(math.floor((last - first) / step + 1e-9) + 1)]
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"expected a number above 0 and up to 1, or a range such as 0.5:0.05:0.95 with a step from 0.01, not '{text}'"
    )


def _positive(text: str) -> float:
    try:
        if 1e-6 < float(text) < 1e9:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")
