"""Write data/sparse: a quarter of THUMOS14's videos with simulated features, a small set with sparse actions."""

import argparse
import json
from pathlib import Path

from tadkit.datasets import read_annotations
from tadkit.datasets.synthetic import simulate_features

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thumos14_json", type=Path)
    database = json.loads(parser.parse_args().thumos14_json.read_text())["database"]
    folder = Path(__file__).resolve().parents[1] / "data/sparse"
    folder.mkdir(exist_ok=True)
    part = {key: database[key] for key in sorted(database)[::4]}
    (folder / "annotations.json").write_text(json.dumps({"version": "simulated features", "database": part}))
    simulate_features(read_annotations(folder / "annotations.json"), folder / "features", width=64, stride=4, window=16)
