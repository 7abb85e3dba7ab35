"""Write the two-rat recordings as DeepLabCut's CSV files, to measure accuracy from the files that a lab has.

    python benchmarks/rats_as_deeplabcut.py SOURCE OUT

SOURCE has annotations.json and features/<id>.npy: x, y and likelihood of each rat's top, body and tail. Its gaps were
interpolated and given the likelihood 0. Here they become empty cells again, as in the original files.
"""

import argparse
import csv
import shutil
from itertools import product
from pathlib import Path

import numpy as np

SCORER = "DLC_dlcrnetms5_DLC_ratJan24shuffle1_5000"
LEVELS = {
    "scorer": [SCORER],
    "individuals": ["individual1", "individual2"],
    "bodyparts": ["top", "body", "tail"],
    "coords": ["x", "y", "likelihood"],
}


def write_tracks(path: Path, rows: np.ndarray) -> None:
    found = np.repeat(rows[:, 2::3] > 0, 3, axis=1)
    cells = np.where(found, rows.astype(np.float32).astype(str), "")
    columns = list(product(*LEVELS.values()))
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        for level, name in enumerate(LEVELS):
            writer.writerow([name, *(column[level] for column in columns)])
        writer.writerows([frame, *row] for frame, row in enumerate(cells.tolist()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    (args.out / "features").mkdir(parents=True)
    shutil.copyfile(args.source / "annotations.json", args.out / "annotations.json")
    for array in sorted(args.source.glob("features/*.npy")):
        write_tracks(args.out / "features" / f"{array.stem}{SCORER}_el_filtered.csv", np.load(array))
