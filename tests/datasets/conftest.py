import json

import numpy as np
import pytest
import yaml

from tadkit.config import load_config


class Project:
    """A tiny data set that a test can spoil: 30 fps, stride 4, window 16, 8 channels."""

    def __init__(self, folder):
        self.folder, self.features, self.config = folder, folder / "features", folder / "config.yaml"
        self.features.mkdir()
        self.database, self.rng = {}, np.random.default_rng(0)
        self.values = {
            "root": ".",
            "dataset_name": "thumos",
            "dataset": {
                "json_file": "annotations.json",
                "feat_folder": "features",
                "feat_stride": 4,
                "num_frames": 16,
                "input_dim": 8,
                "num_classes": 2,
                "max_seq_len": 256,
            },
        }
        for name, subset in (("a", "training"), ("b", "training"), ("v", "validation")):
            self.add(name, subset)

    def add(self, name, subset="training", segments=((1, 3, "jump"), (5, 8, "run")), duration=12.0, rows=87):
        items = [{"label": label, "segment": [start, end]} for start, end, label in segments]
        self.database[name] = {"subset": subset, "duration": duration, "fps": 30, "annotations": items}
        if rows:
            np.save(self.features / f"{name}.npy", self.rng.standard_normal((rows, 8), np.float32))

    def write(self, **dataset):
        self.values["dataset"] |= dataset
        (self.folder / "annotations.json").write_text(json.dumps({"database": self.database}))
        self.config.write_text(yaml.safe_dump(self.values))
        return self.config

    def load(self, **dataset):
        return load_config(self.write(**dataset))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
