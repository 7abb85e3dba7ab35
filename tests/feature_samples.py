"""One array, and a writer for each format of feature file."""

import h5py
import numpy as np
import pandas as pd
import torch

from tadkit.config import Config
from tadkit.datasets import VideoFeatures
from tadkit.datasets.features.arrays import open_array

ARRAY = (np.random.default_rng(0).integers(-99, 99, (37, 6)) / 8).astype(np.float32)  # exact in every float type


def config(name="thumos", **dataset):
    usual = {"json_file": "", "feat_folder": "", "input_dim": 6, "feat_stride": 4, "num_frames": 16, "default_fps": 30}
    return Config(dataset_name=name, dataset=usual | dataset)


def save_hdf5(path, array, key="anything"):
    with h5py.File(path, "a") as file:
        file[key] = array


WRITERS = {
    "a.npy": np.save,
    "half.npy": lambda path, a: np.save(path, a.astype(np.float16)),
    "double.npy": lambda path, a: np.save(path, a.astype(">f8")),
    "columns.npy": lambda path, a: np.save(path, np.asfortranarray(a)),
    "a.npz": lambda path, a: np.savez(path, times=np.arange(3), feats=a),
    "packed.npz": np.savez_compressed,
    "a.pt": lambda path, a: torch.save(torch.tensor(a, requires_grad=True), path),
    "brain.pt": lambda path, a: torch.save({"features": torch.tensor(a).bfloat16(), "fps": 30}, path),
    "a.h5": save_hdf5,
    "a.csv": lambda path, a: np.savetxt(path, a, delimiter=","),
    "named.csv": lambda path, a: np.savetxt(path, a, delimiter=",", header="f0,f1,f2,f3,f4,f5", comments=""),
    "pandas.csv": lambda path, a: pd.DataFrame(a).to_csv(path),
    "numbered.csv": lambda path, a: pd.DataFrame(a).to_csv(path, index=False, sep=";", decimal=","),
}


def read_features(path, cfg):
    return VideoFeatures([open_array(path)], cfg)
