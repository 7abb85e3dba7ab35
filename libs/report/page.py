"""Putting the page together."""

import base64
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..evaluation.summaries import KIND_NAMES
from .charts import OUTCOME_COLOURS, map_chart, profile_chart, training_charts
from .comparisons import comparisons, protocol_differences, protocols, settings
from .runs import ReportedRun, scored
from .timelines import timeline_data


def render_page(
    runs: list[ReportedRun], title: str, video: str | None = None, figure: Mapping[str, bytes] | None = None
) -> str:
    """HTML that needs no other file. `figure` is the `transport_figure` of `video`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    pairs = scored(runs)
    return environment.get_template("page.html.j2").render(
        title=title,
        runs=runs,
        tables=comparisons(runs),
        protocols=protocols(runs),
        settings=settings(runs),
        differences=protocol_differences(runs),
        map_chart=pairs and map_chart(runs),
        curves=training_charts(runs),
        profiles=[(run, profile_chart(scores.results)) for run, scores in pairs],
        outcomes={KIND_NAMES[outcome]: colour for outcome, colour in OUTCOME_COLOURS.items()},
        timelines=pairs and timeline_data(runs),
        video=video,
        figure=figure,
    )


def _data_url(content: bytes | str, media_type: str) -> str:
    raw = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(raw).decode()}"
