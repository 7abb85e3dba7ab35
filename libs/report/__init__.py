"""From run folders to a report. Torch is imported only to draw a video's boundary measures."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..config import load_config
from ..errors import TadkitError, first_few, suggest
from ..evaluation.results import read_results, read_scored
from ..files import check_writable
from ..formats.run_folder import CONFIG, HISTORY, METRICS, read_history
from ..ownership import write_outputs
from .bma_figure import Measures, transport_figure
from .page import render_page
from .runs import MAX_RUNS, ReportedRun, Scores, outdated_notice
from .settings import read_settings
from .videos import video_files

log = logging.getLogger(__name__)


def write_report(
    folders: Sequence[str | Path],
    out: str | Path = "report.html",
    *,
    video: str | None = None,
    names: Sequence[str] | None = None,
    title: str | None = None,
    videos: str | Path | Sequence[str | Path] = (),
) -> list[Path]:
    """Writes the page and, for a `video`, its figure as PNG and PDF beside it. Gives the files' paths.

    `videos` are the files or folders to play, where the runs do not know them.
    """
    out, paths = Path(out), [Path(folder) for folder in folders]
    if out.suffix.lower() not in (".html", ".htm"):
        raise TadkitError(f"{out}: a report is one HTML file. Give a name that ends with .html.")
    if not 0 < len(paths) <= MAX_RUNS:
        raise TadkitError(f"A report holds 1 to {MAX_RUNS} runs, not {len(paths)}. For more, use `tadkit study`.")
    if names is not None and len(names) != len(paths):
        raise TadkitError(f"There are {len(paths)} runs and {len(names)} names. Give one name for each run.")
    runs = [_read_run(path, name, n) for n, (path, name) in enumerate(zip(paths, names or _names(paths), strict=True))]
    files = video_files(runs, [videos] if isinstance(videos, str | Path) else videos)

    figure = {} if video is None else transport_figure(video, runs, _measures(paths, runs, video))
    heading = title or (" vs ".join(run.name for run in runs) if len(runs) <= 3 else f"{len(runs)} runs")
    contents: dict[Path, str | bytes] = {out: render_page(out, runs, heading, files, video, figure)}
    stem = re.sub(r"[^\w.-]", "_", video or "")[:50]
    for kind, content in figure.items():
        contents[out.with_name(f"{out.stem}_{stem}.{kind}")] = content
    check_writable(out.parent)
    write_outputs(contents)
    return list(contents)


def _names(folders: Sequence[Path]) -> list[str]:
    """The folders' names, with as many parents as it takes to tell them apart."""
    parts, depth = [Path(os.path.abspath(folder)).parts for folder in folders], 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return [str(Path(*each[-depth:])) for each in parts]


def _read_run(folder: Path, name: str, number: int) -> ReportedRun:
    if not folder.is_dir():
        raise TadkitError(f"{folder}: no such folder. Give one that `train`, `eval` or `score --out` wrote.")
    history, settings = read_history(folder), read_settings(folder)
    if (folder / METRICS).exists():
        results = read_results(folder)
        if outdated := outdated_notice(folder, results, history):
            log.warning(f"{folder}: {outdated} Run `tadkit eval` on it for the latest.")
        return ReportedRun(name, number, Scores(results, *read_scored(folder), outdated), history, settings)
    if history is None:
        inside = sorted({file.parent.name for kind in (METRICS, HISTORY) for file in folder.glob(f"*/{kind}")})
        remedy = (
            f"Give the runs in it: {first_few(inside)}."
            if inside
            else "Run `tadkit eval` or `tadkit score --out` first."
        )
        raise TadkitError(f"{folder}: it has neither {METRICS} nor {HISTORY}. {remedy}")
    log.warning(f"{folder}: it has no {METRICS}, so only its training is shown. Run `tadkit eval` on it.")
    return ReportedRun(name, number, None, history, settings)


def _measures(folders: Sequence[Path], runs: Sequence[ReportedRun], video: str) -> dict[int, Measures]:
    known = list(dict.fromkeys(key for run in runs if run.scores for key in run.scores.truth.videos))
    if video not in known:
        remedy = suggest(video, known) or (
            f" Choose from {first_few(known)}." if known else " Run `tadkit eval` first."
        )
        raise TadkitError(f"No run was scored on the video '{video}'.{remedy}")
    measures = {}
    for folder, run in zip(folders, runs, strict=True):
        if not run.scores or video not in run.scores.truth.videos:
            continue
        # The checkpoint that gave the detections, which need not be the last one.
        checkpoint = folder / Path(str(run.scores.results.protocol.get("checkpoint"))).name
        if run.settings is None or not checkpoint.is_file():
            log.warning(f"{folder}: it lacks {CONFIG} or the checkpoint, so the figure shows its segments alone.")
        elif not len(run.scores.truth.videos[video].segments):
            raise TadkitError(f"'{video}' has no annotated action, so there is no boundary to align. Choose another.")
        else:
            from .bma_measures import measure_video

            cfg = load_config(folder / CONFIG)
            measures[run.number] = measure_video(cfg, checkpoint, run.scores.truth.videos[video])
    return measures
