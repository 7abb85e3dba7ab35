"""Which side of the split videos were on before: in this project, and in that of a checkpoint to fine-tune."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..config import load_config
from ..datasets.pieces import times_by_video
from ..datasets.splits import Sides, Split, stated_sides
from ..errors import TadkitError, first_few
from ..formats.annotations import read_annotations
from ..intervals import difference, intersection
from ..structures import Video

if TYPE_CHECKING:
    from ..engine.checkpoints import Checkpoint

log = logging.getLogger(__name__)


def earlier_sides(annotation_file: Path, runs: Path, checkpoint: Checkpoint | None) -> Sides:
    """From the project's annotation file or, if that was removed, from its last run. Then from the checkpoint."""
    own = stated_sides(read_annotations(annotation_file)) if annotation_file.is_file() else _sides_of_last_run(runs)
    if checkpoint is None:
        return own
    tuned = _sides_of(checkpoint)
    return replace(
        own,
        validation=own.validation | (tuned.validation - own.training),
        learnt=tuned.training,
        held_out_times={**tuned.held_out_times, **own.held_out_times},
        learnt_times=tuned.trained_times,
    )


def _sides_of_last_run(runs: Path) -> Sides:
    files = [file for file in runs.glob("*/*.pth.tar") if not file.name.startswith(".")]
    if not files:
        return Sides()
    from ..engine.checkpoints import load_checkpoint

    try:
        checkpoint = load_checkpoint(max(files, key=lambda file: file.stat().st_mtime))
    except TadkitError as error:
        log.warning(f"The project's earlier split is unknown. {error}")
        return Sides()
    return _sides_of(checkpoint)


def _sides_of(checkpoint: Checkpoint) -> Sides:
    trained, held_out = times_by_video(checkpoint.videos), _held_out_from(checkpoint)
    return Sides(
        training=frozenset(trained),
        validation=frozenset(held_out.keys() - trained.keys()),
        held_out_times={
            key: difference(video.labelled, trained[key])
            for key, video in held_out.items()
            if key in trained and video.spans
        },
        trained_times=trained,
    )


def _held_out_from(checkpoint: Checkpoint) -> dict[str, Video]:
    """The validation videos of the checkpoint's project, if that can be found, or else those that its run scored."""
    if checkpoint.config is None:
        return {}
    run, files = checkpoint.path.parent, [Path(checkpoint.config.dataset.json_file)]
    with suppress(TadkitError):  # the paths in a run's own config are relative, and hold when the project has moved
        files.insert(0, Path(load_config(run / "config.yaml").dataset.json_file))
    for file in (*files, run / "scored_annotations.json"):
        with suppress(TadkitError):
            return read_annotations(file).select(checkpoint.config.val_split).videos
    return {}


def report_split(split: Split, before: Sides, copies: Sequence[Sequence[str]], seed: int) -> None:
    """Say what is held out, and whatever makes its score less than fair."""
    videos = split.annotations.videos
    training = {key for key, video in videos.items() if video.subsets & set(split.training)}
    validation = {key for key, video in videos.items() if video.subsets & set(split.validation)}
    by_time = training & validation
    validation -= by_time
    for key in sorted(by_time):
        _report_times(key, videos[key].part(set(split.validation)).labelled, before)
    if kept := sorted(before.validation.intersection(split.drawn)):
        log.info(f"Still held out for validation: {first_few(kept)}.")
    if new := [key for key in split.drawn if key not in before.validation]:
        log.info(f"Held out for validation (seed {seed}): {first_few(new)}.")
    if split.drawn and (lost := sorted(before.validation & training)):
        log.warning(
            f"No longer held out: {first_few(lost)}. They, their copies or their groups are needed or used in training."
        )
    if seen := sorted((before.training | before.learnt) & validation):
        log.warning(f"Held out, but trained on before: {first_few(seen)}. Models that saw them will score too high.")
    for group in copies:
        names = " = ".join(group)
        if training.intersection(group) and not training.issuperset(group):
            log.warning(f"Equal content is in training and held out, so scores will be too high: {names}. Keep one.")
        else:
            log.info(f"Equal content, so on one side of the split: {names}.")


def _report_times(video: str, held_out: np.ndarray, before: Sides) -> None:
    def in_words(times: np.ndarray) -> str:
        return first_few([f"{a:.6g} to {b:.6g} s" if np.isfinite(b) else f"from {a:.6g} s on" for a, b in times], 3)

    log.info(f"Split {video} by time. Held out for validation: {in_words(held_out)}.")
    for trained in (before.trained_times, before.learnt_times):
        if video in trained and len(seen := intersection(held_out, trained[video])):
            log.warning(
                f"Held out, but trained on before: {video}, {in_words(seen)}. Models that saw it will score too high."
            )
            return
