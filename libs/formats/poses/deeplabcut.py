"""DeepLabCut's tables: a row for each frame, and columns named by scorer, perhaps individual, body part and coordinate.

Its HDF5 files are pandas', in the `table` or the `fixed` layout. The first keeps the columns' names in pickles, so
pandas itself would run any code in them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import TadkitError
from ..hdf5 import as_text, member, read_member
from ..named_tables import Header, find_header, read_body
from ..pickles import load_plain_pickle
from .tracks import Tracks, check_frames, check_size

_LANDMARKS = "single"  # the individual that holds a project's `uniquebodyparts`
_COORDINATES = ("x", "y", "z", "likelihood")
_LEVELS = ("individuals", "bodyparts", "coords")

Column = tuple[str, ...]  # individual, body part, coordinate


def csv_header(path: Path) -> Header | None:
    return find_header(path, lambda row: row[0].lower() == "coords" and len(row) > 2, count=len(_LEVELS))


def read_csv(header: Header) -> Tracks:
    path = header.path
    levels = {row[0].lower(): row[1:] for row in header.rows}
    if "bodyparts" not in levels:
        raise TadkitError(f"{path}: the row 'bodyparts' is missing above the row 'coords'. Export it again.")
    body = read_body(header)
    if body.text_counts.get(0) == len(body.values):
        raise _training_labels(path)
    values = body.numbers(range(len(header.names)))
    individuals = levels.get("individuals", [""] * len(levels["coords"]))
    columns = list(zip(individuals, levels["bodyparts"], levels["coords"], strict=True))
    return _tracks(path, columns, values[:, 0], values[:, 1:])


def is_hdf5(path: Path, file: Any) -> bool:
    """Whether this open file holds one pandas table whose columns have several levels. Its key varies."""
    if len(file) != 1:
        return False
    attributes = member(file, next(iter(file)), path).attrs
    return "pandas_type" in attributes and ("axis0_nlevels" in attributes or "table_type" in attributes)


def read_hdf5(path: Path, group: Any) -> Tracks:
    read_layout = _table_layout if as_text(group.attrs["pandas_type"]) == "frame_table" else _fixed_layout
    frames, blocks = read_layout(path, group)
    if frames.dtype.kind not in "iuf":
        raise _training_labels(path)
    columns = [column for names, _ in blocks for column in names]
    if not all(isinstance(column, tuple) and len(column) in (3, 4) for column in columns):
        raise _other_table(path)
    named = [(str(column[1]) if len(column) == 4 else "", str(column[-2]), str(column[-1])) for column in columns]
    return _tracks(path, named, frames, np.concatenate([values for _, values in blocks], axis=1, dtype=np.float64))


def _table_layout(path: Path, group: Any) -> tuple[np.ndarray, list[tuple[list, np.ndarray]]]:
    """The index, and for each type of value its columns' names and values."""
    if as_text(group.attrs.get("table_type")) == "appendable_multiframe":
        raise _training_labels(path)
    table, attributes = read_member(group, "table", path), member(group, "table", path).attrs
    fields = [field for field in table.dtype.names or () if field != "index"]
    return table["index"], [(load_plain_pickle(attributes[f"{field}_kind"]), table[field]) for field in fields]


def _fixed_layout(path: Path, group: Any) -> tuple[np.ndarray, list[tuple[list, np.ndarray]]]:
    if "axis1" not in group:
        raise _training_labels(path)
    blocks = []
    for block in range(group.attrs["nblocks"]):
        levels = []
        for level in range(group.attrs["axis0_nlevels"]):
            names = read_member(group, f"block{block}_items_level{level}", path)
            codes = read_member(group, f"block{block}_items_label{level}", path)
            levels.append([as_text(name) for name in names[codes]])
        blocks.append((list(zip(*levels, strict=True)), read_member(group, f"block{block}_values", path)))
    return read_member(group, "axis1", path), blocks


def _tracks(path: Path, columns: Sequence[Column], frames: np.ndarray, values: np.ndarray) -> Tracks:
    places = {(animal, part, coordinate.lower()): n for n, (animal, part, coordinate) in enumerate(columns)}
    if len(places) < values.shape[1]:
        raise TadkitError(f"{path}: two columns have the same body part and coordinate. Keep one scorer's columns.")
    if odd := [coordinate for _, _, coordinate in places if coordinate not in _COORDINATES]:
        raise TadkitError(f"{path}: has a coordinate {odd[0][:30]!r}. Give the file of x, y and likelihood.")
    owners = tuple(dict.fromkeys(animal for animal, _, _ in places))
    animals = tuple(animal for animal in owners if animal != _LANDMARKS) or owners
    keypoints = tuple(dict.fromkeys(part for animal, part, _ in places if animal in animals))
    landmarks = tuple(dict.fromkeys(part for animal, part, _ in places if animal not in animals))
    frames = check_frames(path, frames)
    count = int(frames.max(initial=-1)) + 1
    check_size(path, count, len(animals), len(keypoints), len(landmarks))
    if (repeats := np.bincount(frames)).max() > 1:
        raise TadkitError(f"{path}: frame {repeats.argmax()} has several rows. Keep one video in each file.")

    points = [(animal, part) for animal in animals for part in keypoints] + [(_LANDMARKS, part) for part in landmarks]
    axes = "xyz" if any(coordinate == "z" for _, _, coordinate in places) else "xy"
    positions, confidence = np.full((count, len(points), len(axes)), np.nan), np.full((count, len(points)), np.nan)
    for point, (animal, part) in enumerate(points):
        for axis, coordinate in enumerate(axes):
            if (animal, part, coordinate) not in places:
                owner = f" of '{animal}'" if animal else ""
                raise TadkitError(f"{path}: '{part}'{owner} has no column {coordinate}. Export the file again.")
            positions[frames, point, axis] = values[:, places[animal, part, coordinate]]
        if (animal, part, "likelihood") in places:
            confidence[frames, point] = values[:, places[animal, part, "likelihood"]]
    return Tracks(str(path), animals, keypoints, positions, confidence, landmarks)


def _training_labels(path: Path) -> TadkitError:
    return TadkitError(
        f"{path}: its rows are named images, not frame numbers, so these are DeepLabCut's training labels. "
        "Give the file that analyze_videos wrote."
    )


def _other_table(path: Path) -> TadkitError:
    return TadkitError(f"{path}: this is a pandas table, but not DeepLabCut's. Save it as CSV.")
