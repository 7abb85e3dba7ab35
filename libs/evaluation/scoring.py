"""Scoring a file of anyone's detections against a file of annotations: what `tadkit score` does."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TadkitError, first_few
from ..formats.annotations import ReadOptions, collect_annotations
from ..formats.annotations.times import inspect_times
from ..formats.detections import holds_detections, read_detections
from ..formats.findings import Findings, refuse
from ..formats.run_folder import DETECTIONS
from ..structures import Annotations, Detections
from .coders import read_coders
from .events import EventRules, EventScores, choose_thresholds, list_events, overlapping_classes, rate_events
from .events.listing import has_repeats
from .label_ids import has_label_ids, named_by_id
from .matching import match, respelt
from .replacing import check_no_evaluation, check_results_replaceable
from .results import LABEL_IDS, RESULT_FILES, analyse, read_results, write_results
from .schema import AGREED, Results
from .summaries import TABLE_FILES

log = logging.getLogger(__name__)

THUMOS_TIOU = (0.3, 0.4, 0.5, 0.6, 0.7)


def score_files(
    detections: str | Path,
    annotations: str | Path,
    *,
    subset: str | None = None,
    tiou: Sequence[float] = THUMOS_TIOU,
    clean: bool = False,
    feat_stride: float | None = None,
    fps: float | None = None,
    out: str | Path | None = None,
    first_coder: str | None = None,
    threshold: float | None = None,
    **reading: Any,
) -> Results:
    """The scores and analyses, which are also written to the folder `out`, with their tables, if it is given.

    `clean` drops repeated and empty instances first. `feat_stride`, in frames, adds boundary errors in feature steps;
    `fps` then replaces the annotations' rates. Whatever may make the score differ from the expected one is logged.
    `threshold` is the score above which a detection is rated as a listed event.

    `reading` are the options of `read_annotations`. If `detections` is an annotation file too, two coders are compared:
    `first_coder` chooses in that file, and `coder` in the other.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise TadkitError(f"The threshold is {threshold}. Give a score.")
    in_place = out is not None and _check_output(Path(out), Path(detections), Path(annotations))
    options = ReadOptions(**reading)
    compares = first_coder is not None or not holds_detections(Path(detections))
    if compares:
        _check_order(Path(detections), Path(annotations))
        detected, everything = read_coders(Path(detections), Path(annotations), options, first_coder)
        by_id = False
    else:
        detected, everything, by_id = _read(Path(detections), Path(annotations), options)
    subset = _subset(everything, subset)
    truth = everything.select([subset])
    _check_times(truth, subset)
    detected = _within(detected, truth, everything)
    steps = _step_seconds(truth, feat_stride, fps)

    protocol: dict[str, Any] = {}
    if compares:
        protocol[AGREED] = (match(detected, truth, tiou, clean=clean).claims >= 0).sum(axis=1).tolist()
        log.warning(
            f"{detections} has no scores, so it is compared as a coder's labels. Go by the agreement: mAP needs a "
            "ranking, and here depends on the order of the segments."
        )
    events = rate_events(detected, truth, clean=clean) if compares else _rate(detected, truth, threshold, clean)
    if out is None:
        results = analyse(detected, truth, tiou, step_seconds=steps, clean=clean, protocol=protocol, events=events)
    else:
        protocol["subset"] = subset
        if by_id:
            protocol["labels"] = LABEL_IDS
        write_results(
            Path(out),
            detected,
            truth,
            tiou,
            protocol=protocol,
            step_seconds=steps,
            clean=clean,
            with_detections=not in_place,
            with_tables=True,
            events=events,
        )
        results = read_results(Path(out))
    _warn(detected, truth, clean)
    return results


def _rate(detections: Detections, truth: Annotations, threshold: float | None, clean: bool) -> EventScores:
    """A list of events is rated as it is. A ranked list, known by its repeats, is first cut as `predict` would."""
    rules: EventRules | None = None
    if threshold is not None:
        rules = EventRules(threshold=threshold, may_overlap=overlapping_classes(truth))
    elif has_repeats(detections):
        rules = choose_thresholds(detections, truth, overlapping_classes(truth))
    listed = list_events(detections, rules) if rules else detections
    tuned = rules is not None and threshold is None
    return rate_events(listed, truth, rules=rules, tuned_on_scored_videos=tuned, clean=clean)


def _check_output(folder: Path, detections: Path, annotations: Path) -> bool:
    """Refuse to replace anything but an earlier `score`. True if `detections` is the folder's own, which then stays."""

    def is_output(path: Path, name: str) -> bool:
        return path.exists() and (folder / name).exists() and path.samefile(folder / name)

    names = [*RESULT_FILES, *TABLE_FILES]
    in_place = is_output(detections, DETECTIONS)
    if in_place:
        names.remove(DETECTIONS)
    if any(is_output(path, name) for path in (detections, annotations) for name in names):
        raise TadkitError(f"{folder}: the results would replace an input file there. Choose another --out.")
    check_no_evaluation(folder)
    check_results_replaceable(folder, names)
    return in_place


def _check_order(first: Path, second: Path) -> None:
    """Refuse detections and annotations that were given the wrong way round."""
    if first.resolve() == second.resolve() or not holds_detections(second):
        return
    try:
        read_detections(second)
    except TadkitError:  # a table of predictions that a person has added to
        return
    raise TadkitError(
        f"{first}: it has no scores, and {second} has. These look like annotations: give the detections first."
    )


def _read(detections_file: Path, annotations: Path, options: ReadOptions) -> tuple[Detections, Annotations, bool]:
    """Both files, with one spelling of each name, and whether the detections' labels were label_id numbers."""
    detections, collected = read_detections(detections_file), collect_annotations([annotations], options)
    detections = respelt(detections, collected.ids, ())
    collected.respell(detections.video_ids)  # a table may spell one video in several ways, which `init` joins too
    everything = collected.finish()
    classes = everything.classes
    if detections_file.suffix.lower() == ".pkl":  # its labels are never names
        by_id = True
        if not collected.label_ids:
            raise TadkitError(
                f"{detections_file}: its labels are numbers, and {annotations} has no label_id to name them. "
                "Give the annotations that the model was trained with."
            )
    else:
        by_id = bool(collected.label_ids) and has_label_ids(detections, classes)
    if by_id:
        log.info(f"Took the detections' labels as the label_id numbers of {annotations}.")
        if detections.classes == ("0",) and len(classes) > 1:
            log.warning(
                f"Every label is 0, taken as '{classes[0]}'. A class-agnostic model needs the fusion of `eval`."
            )
        detections = named_by_id(detections, classes)
    return respelt(detections, (), classes), everything, by_id


def _check_times(truth: Annotations, subset: str) -> None:
    videos, findings = list(truth.videos.values()), Findings()
    limits = [video.duration or math.inf for video in videos]
    inspect_times(truth.path, subset, videos, limits, findings, "Check them and the durations.")
    refuse(findings.problems)


def _subset(annotations: Annotations, name: str | None) -> str:
    present = sorted(annotations.subsets)
    if name is None and len(present) > 1:
        raise TadkitError(
            f"{annotations.path}: it has several subsets ({first_few(present, 10)}). Choose one with --subset."
        )
    if name and present == [""]:
        raise TadkitError(f"{annotations.path}: it has no subsets. Leave out --subset to score all its videos.")
    return present[0] if name is None else name.lower()


def _within(detections: Detections, truth: Annotations, everything: Annotations) -> Detections:
    """Without the detections in videos of other subsets, which would all count as false positives."""
    other = np.array([video in everything.videos and video not in truth.videos for video in detections.video_ids], bool)
    if other.any() and not truth.videos.keys().isdisjoint(detections.video_ids):
        log.warning(f"Left out the detections in {other.sum()} videos of other subsets.")
        return detections[~other[detections.videos]]
    return detections


def _step_seconds(truth: Annotations, stride: float | None, fps: float | None) -> dict[str, float] | None:
    if stride is None:
        if fps is not None:
            raise TadkitError("--fps only converts --feat-stride to seconds. Give both, or neither.")
        return None
    rates = {key: fps or video.fps for key, video in truth.videos.items()}
    if unknown := [key for key, rate in rates.items() if not rate]:
        raise TadkitError(f"{truth.path}: there is no fps for {first_few(unknown)}. Give --fps with --feat-stride.")
    return {key: stride / rate for key, rate in rates.items() if rate}


def _warn(detections: Detections, truth: Annotations, clean: bool) -> None:
    """Says what may make the score differ from the one that the user expects."""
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
