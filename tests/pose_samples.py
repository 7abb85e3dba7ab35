"""Simulated tracks, and writers for the trackers' files. DeepLabCut's go through pandas, as its own do."""

import json
import warnings

import h5py
import numpy as np
import pandas as pd

KEYPOINTS = ["nose", "back", "tail"]
ANIMALS = ["mouse1", "mouse2"]
SCORER = "DLC_resnet50_miceJan1shuffle1_1000"


def walk(frames=40, animals=2, keypoints=3, dimensions=2, seed=0, fps=30):
    """(frames, animals, keypoints, dimensions + 1) pixels and a likelihood. Any `fps` films the same movement."""
    rng = np.random.default_rng(seed)
    seconds = ((np.arange(frames) + 0.5) / fps).reshape(-1, 1, 1, 1)
    centres = 300 + 100 * np.sin(0.8 * seconds + rng.uniform(0, 6, (animals, 1, dimensions)))
    limbs = 3 * np.sin(2 * seconds + rng.uniform(0, 6, (animals, keypoints, dimensions)))
    positions = centres + limbs + np.linspace(-20, 20, keypoints)[:, None]
    likelihood = np.broadcast_to(rng.uniform(0.7, 1, (animals, keypoints, 1)), (frames, animals, keypoints, 1))
    return np.concatenate([positions, likelihood], axis=-1)


def dlc_table(points, animals=ANIMALS, keypoints=KEYPOINTS, coords=("x", "y", "likelihood")):
    levels = {"scorer": [SCORER], "individuals": animals, "bodyparts": keypoints, "coords": coords}
    if animals is None:
        del levels["individuals"]
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    return pd.DataFrame(points.reshape(len(points), -1), columns=columns)


def to_hdf(table, path, layout="table"):
    with warnings.catch_warnings(action="ignore"):
        table.to_hdf(path, key="df_with_missing", format=layout, mode="w")


def bodies_of(points):
    """(frame, track, (keypoints, 3) values) for each body that is seen."""
    return [(*place, points[place]) for place in np.ndindex(points.shape[:2]) if np.isfinite(points[place]).any()]


def write_sleap_csv(path, points, names=ANIMALS):
    columns = [f"{keypoint}.{part}" for keypoint in KEYPOINTS for part in ("x", "y", "score")]
    rows = [[names[track], frame, 0.9, *body.ravel()] for frame, track, body in bodies_of(points)]
    pd.DataFrame(rows, columns=["track", "frame_idx", "instance.score", *columns]).to_csv(path, index=False)


def write_analysis(path, points, names=ANIMALS, *, frames_first=False):
    with h5py.File(path, "w") as file:
        file["node_names"], file["track_names"] = np.array(KEYPOINTS, "S"), np.array(names, "S")
        if frames_first:
            file["tracks"], file["point_scores"] = points[..., :2], points[..., 2]
            file["tracks"].attrs["dims"] = json.dumps(["frame", "track", "node", "xy"])
        else:
            file["tracks"] = points[..., :2].transpose(1, 3, 2, 0)
            file["point_scores"] = points[..., 2].transpose(1, 2, 0)


def write_slp(path, points, names=ANIMALS, corrections=(), videos=1):
    """`corrections` are bodies that a person placed, as `bodies_of` gives them."""
    bodies = sorted(
        [(*body, 1) for body in bodies_of(points)] + [(*body, 0) for body in corrections], key=lambda b: b[0]
    )
    numbers = sorted({body[0] for body in bodies})
    stored, instances = ([], []), []
    for frame, track, body, predicted in bodies:
        first = len(stored[predicted])
        stored[predicted].extend((x, y, np.isfinite(x), score) for x, y, score in body)
        track = track if names else -1
        instances.append((len(instances), predicted, numbers.index(frame), 0, track, -1, first, first + len(body)))
    ends = np.cumsum(np.bincount([instance[2] for instance in instances])).tolist()
    frames = [(n, n % videos, frame, [0, *ends][n], ends[n]) for n, frame in enumerate(numbers)]
    point = [("x", "f8"), ("y", "f8"), ("visible", "?"), ("score", "f8")]
    instance = "instance_id instance_type frame_id skeleton track from_predicted point_id_start point_id_end"
    frame = "frame_id video frame_idx instance_id_start instance_id_end"
    # The project's list of nodes has another order than the skeleton.
    nodes = [{"name": name} for name in KEYPOINTS[::-1]]
    metadata = {"nodes": nodes, "skeletons": [{"nx_graph": {"nodes": [{"id": 2}, {"id": 1}, {"id": 0}]}}]}
    with h5py.File(path, "w") as file:
        file.create_group("metadata").attrs.update(format_id=1.2, json=np.bytes_(json.dumps(metadata)))
        file["points"], file["pred_points"] = np.array(stored[0], point), np.array(stored[1], point)
        file["instances"] = np.array(instances, [(name, "i8") for name in instance.split()])
        file["frames"] = np.array(frames, [(name, "u8") for name in frame.split()])
        file["tracks_json"] = np.array([json.dumps([0, name]) for name in names], "S")


WRITERS = {
    f"m1{SCORER}_el.csv": lambda path, points: dlc_table(points).dropna(how="all").to_csv(path),
    f"m1{SCORER}_el.h5": lambda path, points: to_hdf(dlc_table(points).dropna(how="all"), path),
    f"m1{SCORER}_el_filtered.h5": lambda path, points: to_hdf(dlc_table(points).dropna(how="all"), path, "fixed"),
    "m1.mp4.predictions.slp": write_slp,
    "labels.v001.000_m1.analysis.h5": write_analysis,
    "m1.analysis.h5": lambda path, points: write_analysis(path, points, frames_first=True),
    "labels.v001.000_m1.analysis.csv": write_sleap_csv,
    "m1.npy": np.save,
    "m1.npz": lambda path, points: np.savez_compressed(path, tracks=points),
}
