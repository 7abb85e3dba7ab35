"""Putting the page together."""

from collections.abc import Mapping
from pathlib import Path

from ..evaluation.events import event_table, plain_words
from ..evaluation.summaries import KIND_NAMES
from ..formats.pages import render_template
from .charts import OUTCOME_COLOURS, map_chart, profile_chart, training_charts
from .comparisons import comparisons, protocol_differences, protocols, settings
from .runs import ReportedRun, scored
from .timelines import timelines


def render_page(
    path: Path,
    runs: list[ReportedRun],
    title: str,
    files: Mapping[str, Path],
    video: str | None,
    figure: Mapping[str, bytes],
) -> str:
    """HTML for `path`, which needs no other file but the videos' `files`. `figure` is `video`'s `transport_figure`."""
    pairs = scored(runs)
    drawn = timelines(runs, path, files) if pairs else None
    ratings = [(run, rating) for run, scores in pairs if (rating := scores.results.events)]
    return render_template(
        Path(__file__).parent / "assets/page.html.j2",
        title=title,
        runs=runs,
        tables=comparisons(runs),
        ratings=[(run, event_table(rating), plain_words(rating)) for run, rating in ratings],
        protocols=protocols(runs),
        settings=settings(runs),
        differences=protocol_differences(runs),
        map_chart=pairs and map_chart(runs),
        curves=training_charts(runs),
        profiles=[(run, profile_chart(scores.results)) for run, scores in pairs],
        outcomes={KIND_NAMES[outcome]: colour for outcome, colour in OUTCOME_COLOURS.items()},
        drawn=drawn,
        timelines=drawn and drawn.data,
        video=video,
        figure=figure,
    )
