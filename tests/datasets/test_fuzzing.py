"""Damaged and oversized files give a TadkitError, never a crash. Set FUZZ_RUNS for a longer run."""

import os
import random
import re
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from annotation_samples import SAMPLES
from feature_samples import ARRAY, WRITERS, config, read_features

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError

RUNS = int(os.environ.get("FUZZ_RUNS", 60))
TOKENS = [*',;\t\n":{}[]<>\0', "", "null", "true", "[]", "{}", '""', "-1", "1e999", "1e300", "NaN", "9" * 400, "0", "²"]


def mutate(text, rng):
    pieces = re.findall(r'"[\w./-]*"|[\w.]+|.', text, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        n = rng.randrange(len(pieces))
        pieces[n : n + rng.choice([0, 1, 1, 1, 5])] = [rng.choice(rng.choice([TOKENS, pieces]))]
    return "".join(pieces)


@pytest.mark.parametrize("layout", SAMPLES)
def test_mutated_annotations(tmp_path, layout):
    (files, options), rng, refused = SAMPLES[layout], random.Random(layout), 0
    name, text = next(iter(files.items()))
    for _ in range(RUNS):
        (tmp_path / name).write_text(mutate(text, rng), encoding="utf-8")
        try:
            annotations = read_annotations(tmp_path / name, **options)
        except TadkitError as error:
            assert str(error).startswith(str(tmp_path / name)) and len(str(error)) < 700
            refused += 1
            continue
        for video in annotations.videos.values():
            assert np.isfinite(video.segments.bounds).all()
            assert all(annotations.classes[n] for n in video.segments.labels)
    assert 0 < refused < RUNS


@pytest.mark.parametrize("name", ["a.npy", "columns.npy", "a.npz", "packed.npz", "named.csv"])
def test_mutated_features(tmp_path, name):
    WRITERS[name](path := tmp_path / name, ARRAY[:3])
    original, rng, cfg = path.read_bytes(), random.Random(name), config()
    np.testing.assert_array_equal(read_features(path, cfg).read(), ARRAY[:3])
    refused = 0
    for _ in range(RUNS):
        data = bytearray(original)
        n = rng.randrange(len(data))
        data[n : n + rng.choice([0, 1, 1, 1, 9])] = rng.choice([rng.randbytes(1), b"9", b"-", b"\xff" * 4])
        path.write_bytes(data)
        try:
            video = read_features(path, cfg)
            rows = video.read()
        except TadkitError as error:
            assert str(path) in str(error)
            refused += 1
            continue
        assert rows.shape == (video.length, 6) and np.isfinite(rows).all()
    assert 0 < refused < RUNS


_CAPPED = """
import resource, sys
from tadkit.datasets import read_annotations
from tadkit.datasets.features.arrays import open_array
from tadkit.errors import TadkitError
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        (open_array if path.endswith((".npy", ".npz", ".h5")) else read_annotations)(path)
        print("accepted")
    except TadkitError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_limits_hold_under_a_cap_on_memory_and_time(tmp_path):
    header = "video,start,end,label\n"
    texts = {
        "deep.json": ("[" * 10**6, "nested too deeply"),
        "deep.eaf": ("<ANNOTATION_DOCUMENT>" + "<a>" * 10**5, "not valid XML"),
        "lines.csv": (header + "\n" * 6_000_000, "limit of 5000000 lines"),
        "wide.csv": (header + "," * 10**7, "limit of 1048576 characters"),
        "busy.csv": (header + "a,1,2,x\n" * 100_001, "limit of 100000 segments"),
        "large.csv": (header, "limit of 256 MiB"),
    }
    for name, (text, _) in texts.items():
        (tmp_path / name).write_text(text)
    os.truncate(tmp_path / "large.csv", 2**29)
    for name, shape in (("tall.npy", (2**40, 8)), ("claims.npy", (2**24, 1024))):
        with (tmp_path / name).open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "claims.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "claims.npy", "feats.npy")
    with h5py.File(tmp_path / "hollow.h5", "w") as file:
        file.create_dataset("feats", (2**24, 1024), "f4", chunks=True)
    expected = {name: message for name, (_, message) in texts.items()}
    expected |= {
        "tall.npy": "limit",
        "claims.npy": "cut short",
        "claims.npz": "cut short",
        "hollow.h5": "never written",
    }
    result = subprocess.run([sys.executable, "-c", _CAPPED, *expected], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for line, (name, message) in zip(result.stdout.splitlines(), expected.items(), strict=True):
        assert line.startswith(name) and message in line
