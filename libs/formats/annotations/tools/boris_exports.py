"""BORIS's exports: aggregated events, with a row for each event, and tabular events, with one for each start or stop.

Newer exports list the observation's files and their lengths in each row. Older ones have only the event's own file and
the total length, and their tabular form has the observation's facts in rows above its header.
"""

import math
import re
from itertools import takewhile

from ....errors import TadkitError
from ....tables import Columns, Spreadsheet, column_key
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, errors_at
from .boris import (
    NO_MEDIA,
    Event,
    Medium,
    Observation,
    add_observations,
    count_unpaired,
    modifier_fields,
    paired,
    playlist,
)

_MEDIA = {"media file name": ["media file", "media file path"]}
_AGGREGATED: Columns = {**_MEDIA, "start (s)": [], "stop (s)": [], "behavior": [], "behavior type": []}
_TABULAR: Columns = {**_MEDIA, "time": [], "behavior": [], "behavior type": ["status"]}
_OPTIONAL = ["observation id", "source", "media duration (s)", "total length", "time offset (s)"]
_STATUSES = ("START", "STOP", "POINT")


def is_export(file: AnnotationFile) -> bool:
    return bool(file.header(_AGGREGATED) or file.header(_TABULAR))


def read_export(collector: Collector, file: AnnotationFile) -> None:
    required = _AGGREGATED if file.header(_AGGREGATED) else _TABULAR
    header = file.header(required) or []
    keys = [column_key(name) for name in header]
    # Users name their own variables, and may give one the name of another column.
    field_keys = [key for key in keys if key and keys.count(key) == 1]
    table = file.table(required, dict.fromkeys([*_OPTIONAL, *field_keys], ()))
    preamble = _preamble(file, header)
    _drop_rows_without_media(collector, table)
    fields = _fields(table, field_keys)
    offsets = _offsets(table, preamble)

    if required is _AGGREGATED:
        starts, stops = table.times("start (s)").tolist(), table.times("stop (s)").tolist()
    else:
        starts = stops = table.times("time").tolist()
    kinds = [kind.upper() for kind in table.texts("behavior type")]
    observations = []
    for (name, _), rows in _rows_by_observation(table, preamble).items():
        with errors_at(table.path, table.place(rows[0])):
            media = _media(collector, table, rows, offsets[rows[0]], preamble.get("player1", []))
        if required is _AGGREGATED:
            events = [Event(starts[row], None if kinds[row] == "POINT" else stops[row], fields[row]) for row in rows]
            observations.append(Observation(name, media, events))
            continue
        if odd := [row for row in rows if kinds[row] not in _STATUSES]:
            raise table.error(odd[0], "the event is not marked START, STOP or POINT. Export it again from BORIS.")
        if (
            pairs := paired((starts[row], kinds[row], fields[row]) for row in sorted(rows, key=starts.__getitem__))
        ) is None:
            count_unpaired(collector, name or table.path.name)
        else:
            observations.append(Observation(name, media, pairs))
    add_observations(collector, file, observations)


def _preamble(file: AnnotationFile, header: list[str]) -> dict[str, list[str]]:
    """The values of the rows above the header, by the `column_key` of their first cell."""
    rows = next(rows for rows in file.top_rows.values() if header in rows)
    facts: dict[str, list[str]] = {}
    for row in takewhile(lambda row: row != header, rows):
        cells = [cell.strip() for cell in row if cell.strip()]
        if len(cells) > 1:
            facts.setdefault(column_key(cells[0]), []).append(cells[1])
    return facts


def _drop_rows_without_media(collector: Collector, table: Spreadsheet) -> None:
    names, sources = table.texts("media file name"), table.texts_or_blanks("source")
    observations = table.texts_or_blanks("observation id")
    dropped = {
        row for row, name in enumerate(names) if name in ("NA", "LIVE") and not sources[row].startswith("player")
    }
    collector.left_out[NO_MEDIA] += len({observations[row] for row in dropped})
    table.keep([row for row in range(len(table)) if row not in dropped])


def _fields(table: Spreadsheet, keys: list[str]) -> list[dict[str, str]]:
    modifier_keys = [key for key in keys if re.fullmatch(r"modifier(\d+|s)", key)]
    fields = []
    for row in range(len(table)):
        modifiers = [value for key in modifier_keys for value in table.texts(key)[row].split("|")]
        fields.append({**{key: table.texts(key)[row] for key in keys}, **modifier_fields(modifiers)})
    return fields


def _offsets(table: Spreadsheet, preamble: dict[str, list[str]]) -> list[float]:
    if "time offset (s)" in table:
        return table.numbers("time offset (s)").tolist()
    with errors_at(table.path):
        return [as_number(preamble.get("timeoffsets", ["0"])[0].replace(",", "."), "the time offset")] * len(table)


def _rows_by_observation(table: Spreadsheet, preamble: dict[str, list[str]]) -> dict[tuple[str, str], list[int]]:
    """By the observation's id and its files. Rows without either are told apart by their own file."""
    names, sources = table.texts_or_blanks("observation id"), table.texts_or_blanks("source")
    rows: dict[tuple[str, str], list[int]] = {}
    for row, own_file in enumerate(table.texts("media file name")):
        name = names[row] or preamble.get("observationid", [""])[0]
        source = sources[row] if name or sources[row].startswith("player") else own_file
        rows.setdefault((name, source), []).append(row)
    return rows


def _media(collector: Collector, table: Spreadsheet, rows: list[int], offset: float, listed: list[str]) -> list[Medium]:
    """`listed` are the first player's files, if the export has them above its header."""
    source, *other_players = re.split(r"\|?player #(?!1:)\d+:", table.texts_or_blanks("source")[rows[0]])
    if source.startswith("player"):
        collector.left_out["videos of other players than the first"] += sum(
            each.count(";") + 1 for each in other_players
        )
        paths = source.removeprefix("player #1:").split(";")
        durations = table.texts_or_blanks("media duration (s)")[rows[0]].partition("|")[0].split(";")
        if len(paths) == 1 or (len(durations) == 1 and durations[0]):  # a file's name may hold a semicolon
            return playlist([";".join(paths)], [math.inf], offset)
        if len(paths) != len(durations):
            raise ValueError("the observation's files and their durations differ in number")
        return playlist(paths, [as_number(duration, "a duration") for duration in durations], offset)

    paths = list(dict.fromkeys(table.texts("media file name")[row] for row in rows))
    if len(paths) > 1 or (listed and paths[0] in listed[1:]):
        raise TadkitError(
            f"{table.path}, {table.place(rows[0])}: the observation has several media files, and this export lacks "
            "the length of each. Give the .boris project instead, or export it with BORIS 9."
        )
    if paths[0] in ("", "Not found"):
        raise ValueError("the event has no media file")
    total = table.texts_or_blanks("total length")[rows[0]].replace(",", ".")
    if not listed and re.fullmatch(r"\d{1,9}(\.\d*)?", total):
        collector.played_lengths[collector.media_id(paths[0])] = float(total)
    return playlist(paths, [math.inf], offset)
