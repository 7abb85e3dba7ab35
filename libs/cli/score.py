"""Score anyone's detections against annotations, and show where they go wrong.

Needs no model. Videos and classes are matched by name.
"""

import argparse
import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import TadkitError, first_few

if TYPE_CHECKING:
    from ..structures import Annotations, Detections

log = logging.getLogger(__name__)

MAX_THRESHOLDS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detections", type=Path, help="ActivityNet JSON, or CSV with video,start,end,label,score")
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
    parser.add_argument("--clean", action="store_true", help="drop repeated and empty instances first, as `eval` does")
    parser.add_argument("--feat-stride", type=_positive, metavar="FRAMES", help="also give boundary errors in steps")
    parser.add_argument("--fps", type=_positive, help="with --feat-stride: replaces the annotations' frame rates")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write metrics.json and the tables there")


def run(args: argparse.Namespace) -> None:
    from ..evaluation import analyse, read_results, write_results
    from ..evaluation.summaries import summary_tables, write_tables

    in_place = args.out is not None and _check_output(args.out, args.detections, args.annotations)
    detections, everything = _read(args.detections, args.annotations)
    subset = _subset(everything, args.subset)
    truth = everything.select([subset])
    _check_times(truth, subset)
    detections = _within(detections, truth, everything)
    tiou = list(dict.fromkeys(threshold for group in args.tiou for threshold in group))
    steps = _step_seconds(truth, args.feat_stride, args.fps)

    if args.out is None:
        results = analyse(detections, truth, tiou, step_seconds=steps, clean=args.clean)
    else:
        write_results(
            args.out,
            detections,
            truth,
            tiou,
            protocol={"subset": subset},
            step_seconds=steps,
            clean=args.clean,
            with_detections=not in_place,
        )
        results = read_results(args.out)
        write_tables(args.out, results)
    print("\n".join(table.text() for table in summary_tables(results).values()))
    print(f"Average mAP: {100 * results.average_mAP:.2f} (%)", flush=True)
    _warn(detections, truth, args.clean)  # after the tables, which would push it out of view


def _check_output(folder: Path, detections: Path, annotations: Path) -> bool:
    """Refuse to replace anything but an earlier `score`. True if `detections` is the folder's own, which then stays."""
    from ..evaluation.replacing import check_no_evaluation, check_replaceable
    from ..evaluation.results import ANNOTATIONS, DETECTIONS, METRICS

    outputs = {(folder / name).resolve(): name for name in (ANNOTATIONS, DETECTIONS, METRICS)}
    in_place = outputs.get(detections.resolve())
    if annotations.resolve() in outputs or in_place not in (None, DETECTIONS):
        raise TadkitError(f"{folder}: the results would replace an input file there. Choose another --out.")
    check_no_evaluation(folder)
    if not in_place:
        check_replaceable(folder / DETECTIONS)
    return bool(in_place)


def _read(detections_file: Path, annotations: Path) -> tuple["Detections", "Annotations"]:
    """Both files, with one spelling of each name."""
    from ..evaluation import read_detections, respelt
    from ..formats.annotations import collect_annotations

    detections, collected = read_detections(detections_file), collect_annotations([annotations])
    detections = respelt(detections, collected.ids, ())
    collected.respell(detections.video_ids)  # a table may spell one video in several ways, which `init` joins too
    everything = collected.finish()
    return respelt(detections, (), everything.classes), everything


def _check_times(truth: "Annotations", subset: str) -> None:
    from ..formats.annotations.times import inspect_times
    from ..formats.findings import Findings, refuse

    videos, findings = list(truth.videos.values()), Findings()
    limits = [video.duration or math.inf for video in videos]
    inspect_times(truth.path, subset, videos, limits, findings, "Check them and the durations.")
    refuse(findings.problems)


def _subset(annotations: "Annotations", name: str | None) -> str:
    present = sorted({video.subset for video in annotations.videos.values()})
    if name is None and len(present) > 1:
        raise TadkitError(
            f"{annotations.path}: it has several subsets ({first_few(present, 10)}). Choose one with --subset."
        )
    if name and present == [""]:
        raise TadkitError(f"{annotations.path}: it has no subsets. Leave out --subset to score all its videos.")
    return present[0] if name is None else name.lower()


def _within(detections: "Detections", truth: "Annotations", everything: "Annotations") -> "Detections":
    """Without the detections in videos of other subsets, which would all count as false positives."""
    import numpy as np

    other = np.array([video in everything.videos and video not in truth.videos for video in detections.video_ids], bool)
    if other.any() and not truth.videos.keys().isdisjoint(detections.video_ids):
        log.warning(f"Left out the detections in {other.sum()} videos of other subsets.")
        return detections[~other[detections.videos]]
    return detections


def _step_seconds(truth: "Annotations", stride: float | None, fps: float | None) -> dict[str, float] | None:
    if stride is None:
        if fps is not None:
            raise TadkitError("--fps only converts --feat-stride to seconds. Give both, or neither.")
        return None
    rates = {key: fps or video.fps for key, video in truth.videos.items()}
    if unknown := [key for key, rate in rates.items() if not rate]:
        raise TadkitError(f"{truth.path}: there is no fps for {first_few(unknown)}. Give --fps with --feat-stride.")
    return {key: stride / rate for key, rate in rates.items() if rate}


def _warn(detections: "Detections", truth: "Annotations", clean: bool) -> None:
    """Says what may make the score differ from the one that the user expects."""
    import numpy as np

    videos = {detections.video_ids[n] for n in np.unique(detections.videos)}
    if unknown := sorted(videos - truth.videos.keys()):
        log.warning(f"Detections in videos that the annotations lack count as false positives: {first_few(unknown)}.")
    if silent := [key for key, video in truth.videos.items() if len(video.segments) and key not in videos]:
        log.warning(f"Annotated videos without a detection count as missed: {first_few(silent)}.")
    scored = {truth.classes[label] for video in truth.videos.values() for label in video.segments.labels}
    if unscored := sorted({detections.classes[n] for n in np.unique(detections.labels)} - scored):
        log.warning(f"Classes without an annotated instance are not scored: {first_few(unscored)}.")
    if not clean and (extra := sum(len(v.segments) - len(v.segments.cleaned()) for v in truth.videos.values())):
        log.warning(f"Repeated or empty instances are counted ({extra}). With --clean they are dropped, as in `eval`.")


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
