"""The rating of events, as a table and in sentences for someone who is new to detection."""

import textwrap
from dataclasses import replace

from ...errors import first_few
from ...formats.text_tables import TextTable
from .schema import EVENTS_TO_JUDGE, VIDEOS_FOR_INTERVAL, Estimate, EventScores, Rating

_NAMED_CLASSES = 20
_WIDTH = 110


def event_table(scores: EventScores) -> TextTable:
    """A row for each class that was labelled or listed, and one for all."""
    ratings = [(name, each) for name, each in scores.per_class.items() if each.events or each.listed]
    rows = [
        [
            name,
            str(each.events),
            str(each.listed),
            *map(_percent, (each.precision, each.recall, each.F1, each.count_error, each.time_error)),
            _cell(each.kappa, 1, ".2f"),
        ]
        for name, each in [*ratings, ("All classes", scores.overall)]
    ]
    return TextTable(
        f"The listed events against the labelled ones, in {_counted(scores.videos, 'video')}",
        ["Class", "Labelled", "Listed", "Precision %", "Recall %", "F1 %", "Count error %", "Time error %", "Kappa"],
        rows,
        " ".join(cautions(scores)),
    )


def rating_text(scores: EventScores) -> str:
    """The table and the plain words, for a terminal."""
    sentences = [textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in plain_words(scores)]
    return "\n".join([replace(event_table(scores), note="").text(), *sentences])


def plain_words(scores: EventScores) -> list[str]:
    """Sentences on what the figures of all classes together mean, and then the `cautions`."""
    every = scores.overall
    lines = [
        f"Of {_counted(every.events, 'labelled event')}, {every.correct} were found (recall). "
        f"Of {every.listed} listed, {every.listed - every.correct} were wrong (precision). "
        "An event is found if a listed one of its class shares half of their joint time.",
    ]
    if every.count_error.value is not None and every.time_error.value is not None:
        lines.append(
            f"A class's count in a video is off by {every.count_error.value:.0%} on average, and its total time by "
            f"{every.time_error.value:.0%}. In all, {every.listed_seconds:.1f} s were listed and {every.seconds:.1f} s "
            "labelled."
        )
    if every.kappa.value is not None:
        lines.append(f"Moment by moment, the agreement (kappa) is {every.kappa.value:.2f}: 1 is perfect, 0 is chance.")
    if scores.folds:
        lines.append(f"Each video was predicted by the one of {scores.folds} models that had not learned from it.")
    return [*lines, *cautions(scores)]


def cautions(scores: EventScores) -> list[str]:
    """Sentences on how far the figures can be trusted."""
    lines = []
    if scores.overall.judged and scores.overall.videos >= VIDEOS_FOR_INTERVAL:
        lines.append("Brackets hold 95% intervals from resampling the videos. A figure without one is not exact.")
        if scores.overall.events == scores.overall.correct == scores.overall.listed:
            # Resampling cannot show errors that these videos lack. This is the upper Clopper-Pearson limit.
            share = 1 - 0.025 ** (1 / scores.overall.videos)
            lines.append(
                f"No event was missed or false in these videos, but up to {share:.0%} of others like them may have one."
            )
    if absent := [name for name, each in scores.per_class.items() if not each.events]:
        lines.append(f"Not judged, with no labelled event in these videos: {_named(absent)}.")
    if few := [f"{name} ({each.events})" for name, each in scores.per_class.items() if _too_few(each)]:
        lines.append(f"Too few events to judge, under {EVENTS_TO_JUDGE}: {_named(few)}.")
    if narrow := [name for name, each in scores.per_class.items() if _too_narrow(each)]:
        lines.append(
            f"No interval, because their events are in under {VIDEOS_FOR_INTERVAL} videos: "
            f"{_named(narrow)}. Other videos may give quite different figures."
        )
    if scores.tuned_on_scored_videos:
        lines.append("The thresholds were chosen on these same videos, so new videos will do somewhat worse.")
    return lines


def _named(classes: list[str]) -> str:
    return "".join(char if char.isprintable() else " " for char in first_few(classes, _NAMED_CLASSES))


def _too_few(rating: Rating) -> bool:
    return rating.events > 0 and not rating.judged


def _too_narrow(rating: Rating) -> bool:
    return rating.judged and rating.videos < VIDEOS_FOR_INTERVAL


def _percent(estimate: Estimate) -> str:
    return _cell(estimate, 100, ".0f")


def _cell(estimate: Estimate, scale: float, form: str) -> str:
    if estimate.value is None:
        return "-"
    text = format(scale * estimate.value, f"z{form}")
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} ({scale * estimate.low:z{form}}, {scale * estimate.high:z{form}})"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
