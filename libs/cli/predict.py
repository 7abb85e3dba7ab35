"""Find the events in new videos or feature files with a trained model."""

import argparse
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import TadkitError, first_few
from ..files import check_writable
from ..ownership import check_replaceable
from ._options import add_set

if TYPE_CHECKING:
    from ..engine.inference.inputs.finding import Input
    from ..engine.inference.model import Predictions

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
        help="a .csv, .xlsx, .json, .eaf, .boris, .labelstudio.json, .srt or .vtt file (default: print)",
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
    if args.out:
        _check_output(args.out, inputs)
    predictions = model.run(inputs, problems, threshold=args.threshold, fps=args.fps, duration=args.duration)
    if predictions.events:
        written = predictions.save(args.out) if args.out else []
        if not args.out and any(predictions.events.values()):
            print(_table(predictions), end="")
        count, threshold = sum(map(len, predictions.events.values())), args.threshold
        origin = "the best on the validation videos" if model.validated else "a default: training chose none"
        _log.info(
            "%s in %s with a score above %s%s",
            _counted(count, "event"),
            _counted(len(predictions.events), "video"),
            f"{model.threshold:.2g} ({origin})" if threshold is None else f"{threshold:g}",
            f"; wrote {first_few(list(map(str, written)), 3)}" if written else "",
        )
    if predictions.failures:
        raise TadkitError(f"no result for {_counted(len(predictions.failures), 'input')}, named above.")
    if not predictions.events:
        raise TadkitError(f"{args.inputs[0]}: this only describes features. Give the feature file beside it.")


def _check_output(path: Path, inputs: Sequence["Input"]) -> None:
    """Before the work, which may take hours."""
    from ..formats.events import event_paths

    outputs = event_paths(path, [item.id for item in inputs])
    files = [file for item in inputs for file in item.paths]
    for output in outputs:
        if output.is_dir() or (output.exists() and any(file.exists() and file.samefile(output) for file in files)):
            raise TadkitError(f"{output}: this is a folder or an input. Give --out another name.")
    check_replaceable(*outputs)
    check_writable(path.parent)


def _table(predictions: "Predictions") -> str:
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
