"""SLEAP's project and prediction files (.slp), and the HDF5 and CSV files that it exports for analysis."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import TadkitError
from ...names import tidy
from ..hdf5 import as_text, member, read_member
from ..named_tables import Header, find_header, read_body
from .instances import Detected, Instances, is_given_name
from .tracks import MAX_POINTS, check_size

_NEWER_FORMAT = 3.0
_PREDICTED = 1  # an `instance_type`
_AXES = ("frame", "track", "node", "xy")
_MATLAB_AXES = ("track", "xy", "node", "frame")  # unless the file says otherwise


def is_project(file: Any) -> bool:
    return "instances" in file and "frames" in file and "metadata" in file


def is_analysis(file: Any) -> bool:
    return "tracks" in file and "node_names" in file


def csv_header(path: Path) -> Header | None:
    def is_header(row: list[str]) -> bool:
        names = [cell.lower() for cell in row]
        return "frame_idx" in names and "track" in names and any(name.endswith(".x") for name in names)

    return find_header(path, is_header)


def read_csv(header: Header) -> Detected:
    path = header.path
    places = {name.lower(): column for column, name in enumerate(header.names)}
    keypoints = [name[:-2] for name in header.names if name.lower().endswith(".x")]
    if lacking := [name for name in keypoints if f"{name.lower()}.y" not in places]:
        raise TadkitError(f"{path}: has no column '{lacking[0]}.y'. Export it again.")
    body = read_body(header, [places["track"]])
    positions = np.stack([body.numbers([places[f"{name.lower()}.{axis}"] for name in keypoints]) for axis in "xy"], -1)
    confidence = np.full(positions.shape[:2], np.nan)
    for keypoint, name in enumerate(keypoints):
        if (column := places.get(f"{name.lower()}.score")) is not None:
            confidence[:, keypoint] = body.numbers([column])[:, 0]
    cells = list(map(tidy, body.texts[places["track"]]))
    counts = Counter(cells)
    for name, count in counts.items():
        if count == 1 and len(cells) > len(counts) and is_given_name(name):  # a slip, or a row of totals
            raise body.error(
                cells.index(name), f"it is the only row of the track {name!r:.60}. Correct the name, or remove the row."
            )
    names = sorted(set(cells) - {""}, key=lambda name: (len(name), name))  # track_2 comes before track_10
    numbers = {name: number for number, name in enumerate(names)}
    tracks = np.array([numbers.get(cell, -1) for cell in cells])
    bodies = Instances(body.numbers([places["frame_idx"]])[:, 0], tracks, positions, confidence)
    return Detected(path, bodies, names, keypoints)


def read_analysis(path: Path, file: Any) -> Detected:
    attributes = member(file, "tracks", path).attrs
    axes = json.loads(attributes["dims"]) if "dims" in attributes else _MATLAB_AXES
    positions = read_member(file, "tracks", path).transpose([axes.index(axis) for axis in _AXES])
    keypoints = [as_text(name) for name in read_member(file, "node_names", path)]
    if positions.shape[2:] != (len(keypoints), 2):
        raise ValueError(f"its tracks do not have an x and a y for each of its {len(keypoints)} nodes")
    frames, tracks = np.nonzero(np.isfinite(positions).any(axis=(2, 3)))
    confidence = np.full((len(frames), len(keypoints)), np.nan)
    if "point_scores" in file:
        score_axes = [axis for axis in axes if axis != "xy"]
        scores = read_member(file, "point_scores", path).transpose([score_axes.index(axis) for axis in _AXES[:3]])
        confidence = scores[frames, tracks]
    names = [as_text(name) for name in read_member(file, "track_names", path)] or [""] * positions.shape[1]
    bodies = Instances(frames, tracks, positions[frames, tracks], confidence)
    return Detected(path, bodies, names, keypoints, len(positions))


def read_project(path: Path, file: Any) -> Detected:
    """A body that a person placed or corrected replaces the prediction that it stands for."""
    attributes = member(file, "metadata", path).attrs
    if (version := float(attributes.get("format_id", 1))) >= _NEWER_FORMAT:
        raise TadkitError(f"{path}: SLEAP's format {version:g} is newer than tadkit reads. Export its analysis HDF5.")
    frames, instances = read_member(file, "frames", path), read_member(file, "instances", path)
    check_size(path, min(len(instances), 1), 1, 1)
    frames = frames[frames["instance_id_end"] > frames["instance_id_start"]]
    if (videos := len(np.unique(frames["video"]))) > 1:
        raise TadkitError(
            f"{path}: holds the tracks of {videos} videos. In SLEAP, export an analysis HDF5 file for each video."
        )
    skeletons = np.unique(instances["skeleton"])
    if len(skeletons) > 1:
        raise TadkitError(f"{path}: its bodies have {len(skeletons)} different skeletons. Keep those of one.")
    keypoints = _node_names(json.loads(as_text(attributes["json"])), int(skeletons[0]))
    if len(instances) * len(keypoints) > MAX_POINTS:
        raise TadkitError(f"{path}: it is over the limit of {MAX_POINTS} points. Split the video.")

    instances = instances[~np.isin(instances["instance_id"], instances["from_predicted"])]
    positions = np.full((len(instances), len(keypoints), 2), np.nan)
    confidence = np.full(positions.shape[:2], np.nan)
    predicted = instances["instance_type"] == _PREDICTED
    for key, rows in (("points", ~predicted), ("pred_points", predicted)):
        if rows.any():
            firsts = instances["point_id_start"][rows].astype(np.int64)
            if (instances["point_id_end"][rows] != firsts + len(keypoints)).any():
                raise ValueError("its bodies do not have a point for each node")
            points = read_member(file, key, path)[firsts[:, None] + np.arange(len(keypoints))]
            positions[rows] = np.where(points["visible"][..., None], np.stack([points["x"], points["y"]], -1), np.nan)
            if key == "pred_points":
                confidence[rows] = points["score"]
    if version < 1.1:  # it counted from a pixel's corner, and later formats count from its centre
        positions -= 0.5
    frame_numbers = dict(zip(frames["frame_id"].tolist(), frames["frame_idx"].tolist(), strict=True))
    numbers = np.array([frame_numbers[frame] for frame in instances["frame_id"].tolist()])
    names = [str(json.loads(track)[1]) for track in read_member(file, "tracks_json", path)]
    return Detected(path, Instances(numbers, instances["track"], positions, confidence), names, keypoints)


def _node_names(metadata: dict[str, Any], number: int) -> list[str]:
    """The project lists all nodes, and each skeleton refers to its own, in the order of its points."""
    skeleton = metadata["skeletons"][number]
    nodes = skeleton.get("nx_graph", skeleton)["nodes"]
    return [str(metadata["nodes"][node["id"]]["name"]) for node in nodes]
