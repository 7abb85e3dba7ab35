"""Find the events in new videos or feature files with a trained model."""

import argparse
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import TadkitError, first_few
from ..files import check_writable
from ..names import fold
from ..ownership import check_replaceable
from ._options import add_set, positive_int

if TYPE_CHECKING:
    from ..engine.inference.inputs.finding import Input
    from ..engine.inference.model import Model, Predictions

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="videos, feature files, or folders")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="list events that score above P (default: the best on the validation videos; 0: all, for scoring)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .csv, .xlsx, .html, .json, .eaf, .boris, .labelstudio.json, .srt or .vtt file (default: print)",
    )
    parser.add_argument(
        "--summary", type=Path, metavar="FILE", help="a .csv or .xlsx file of counts and times, by video and class"
    )
    parser.add_argument("--bin", type=float, metavar="S", help="divide the summary into time bins of S seconds")
    parser.add_argument(
        "--suggest", type=positive_int, metavar="N", help="print the N videos most worth labelling next"
    )
    parser.add_argument("--fps", type=float, help="for feature files: the frame rate at which they were made")
    parser.add_argument("--duration", type=float, metavar="S", help="for one feature file: its video's length")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ckpt", metavar="RUN", help="a run's folder, or a checkpoint")
    parser.add_argument("--config", help="only for an ActionFormer checkpoint: the config that it was trained with")
    add_set(parser)


def run(args: argparse.Namespace) -> None:
    from ..config import parse_overrides
    from ..engine.inference.inputs.finding import find_inputs
    from ..engine.inference.model import load
    from ..engine.runtime import prepare_process

    model = load(args.ckpt, args.config, parse_overrides(args.set))
    prepare_process(model.config)
    inputs, problems = find_inputs(args.inputs, model.config.dataset)
    if args.duration is not None and len(inputs) > 1:
        raise TadkitError(f"--duration describes one video, but there are {len(inputs)}. Predict them one at a time.")
    _check_outputs(args, inputs)
    predictions = model.run(inputs, problems, threshold=args.threshold, fps=args.fps, duration=args.duration)
    if predictions.events:
        written = predictions.save(args.out) if args.out else []
        if args.summary:
            predictions.save_summary(args.summary, args.bin)
            written.append(args.summary)
        if args.suggest:
            print(_suggestions(predictions, args.suggest), end="")
        elif not written and any(predictions.events.values()):
            print(_table(predictions), end="")
        _log.info(
            "%s in %s with a score above %s%s",
            _counted(sum(map(len, predictions.events.values())), "event"),
            _counted(len(predictions.events), "video"),
            _default_thresholds(model) if args.threshold is None else f"{args.threshold:g}",
            f"; wrote {first_few(list(map(str, written)), 3)}" if written else "",
        )
    if predictions.failures:
        raise TadkitError(f"no result for {_counted(len(predictions.failures), 'input')}, named above.")
    if not predictions.events:
        raise TadkitError(f"{args.inputs[0]}: this only describes features. Give the feature file beside it.")


def _check_outputs(args: argparse.Namespace, inputs: Sequence[Input]) -> None:
    """Before the work, which may take hours."""
    from ..engine.inference.model import NO_SUMMARY
    from ..formats.event_summary import check_bin
    from ..formats.events import event_paths
    from ..formats.summary_files import check_summary_name

    outputs = event_paths(args.out, [item.id for item in inputs]) if args.out else []
    if args.summary:
        check_summary_name(args.summary)
        check_bin(args.bin)
        if args.threshold == 0:
            raise TadkitError(NO_SUMMARY)
        if fold(str(args.summary.resolve())) in {fold(str(output.resolve())) for output in outputs}:
            raise TadkitError(f"{args.summary}: the events and the summary would share this file. Give two names.")
        outputs.append(args.summary)
    elif args.bin is not None:
        raise TadkitError("--bin divides the summary. Give --summary FILE too.")
    files = [file for item in inputs for file in item.paths]
    for output in outputs:
        if output.is_dir() or (output.exists() and any(file.exists() and file.samefile(output) for file in files)):
            raise TadkitError(f"{output}: this is a folder or an input. Give the output another name.")
    check_replaceable(*outputs)
    for folder in {output.parent for output in outputs}:
        check_writable(folder)


def _default_thresholds(model: Model) -> str:
    lowest, highest = (f"{pick(model.thresholds.values()):.2g}" for pick in (min, max))
    origin = "the best on the validation videos" if model.validated else "a default: training chose none"
    return f"{lowest} ({origin})" if lowest == highest else f"{lowest} to {highest}, by class ({origin})"


def _suggestions(predictions: Predictions, count: int) -> str:
    from ..formats.text_tables import TextTable

    unfamiliar = set(predictions.unfamiliar)
    rows = [
        (
            video,
            "yes" if video in unfamiliar else "no",
            str(predictions.close_calls[video]),
            f"{predictions.media[video].duration:.1f}",
        )
        for video in predictions.worth_labelling()[:count]
    ]
    if not rows:
        return "All these videos have been labelled already, so there is none to suggest.\n"
    header = ("video", "unlike the training videos", "close calls", "seconds")
    note = "A close call is an event, listed or not, whose score is near the threshold."
    return TextTable("Most worth labelling next", header, rows, note, text_columns=2).text()


def _table(predictions: Predictions) -> str:
    from ..engine.inference.events import MIN_STEPS
    from ..formats.text_tables import TextTable

    digits = max(2, math.ceil(-math.log10(MIN_STEPS * min(predictions.steps.values()))))
    rows = [
        (video, event.label, f"{event.start:.{digits}f}", f"{event.end:.{digits}f}", f"{event.score:.2f}")
        for video, events in predictions.events.items()
        for event in events
    ]
    return TextTable("", ("video", "label", "start (s)", "end (s)", "score"), rows, text_columns=2).text()


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
