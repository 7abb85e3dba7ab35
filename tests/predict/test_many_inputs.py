"""Files that are predicted together give what each gives alone."""

import numpy as np
import pytest
from predict.builders import assert_same_events, random_checkpoint, random_features, small_config

import tadkit
from tadkit.engine.inference.inputs import many as many_inputs
from tadkit.engine.inference.predictor import Predictor

DETECTORS = {
    "LocPointTransformer": {},
    "FCOS": {"model__fcos__groups": 4},
    "AFSD": {"model__afsd__groups": 4, "model__afsd__frames_per_step": 2},
    "TriDet": {"model__tridet__groups": 4, "model__tridet__mlp_dim": 16},
}


def write_files(folder, lengths):
    folder.mkdir()
    for n, rows in enumerate(lengths):
        np.save(folder / f"{n:02}.npy", random_features(rows, seed=n))
    return sorted(folder.iterdir())


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize(("threshold", "multiclass"), [(0.3, True), (0.3, False), (0, True)])
def test_a_folder_gives_the_events_of_its_single_files(tmp_path, name, threshold, multiclass):
    cfg = small_config(model_name=name, test_cfg__multiclass_nms=multiclass, **DETECTORS[name])
    model = tadkit.load(random_checkpoint(tmp_path / "a.pth.tar", cfg))
    files = write_files(tmp_path / "features", [30, 17, 600, 48, 49, 30])
    together = model.predict_all(tmp_path / "features", threshold=threshold)
    assert list(together.events) == [file.stem for file in files]
    for file in files:
        assert_same_events(together.events[file.stem], model.predict(file, threshold=threshold))


def test_bad_files_fail_alone_and_groups_are_bounded(tmp_path, monkeypatch):
    model = tadkit.load(random_checkpoint(tmp_path / "a.pth.tar", small_config()))
    files = write_files(tmp_path / "features", range(20, 40))
    files[3].write_bytes(files[3].read_bytes()[:-9])
    np.save(files[5], np.full((20, 8), np.nan, np.float32))
    np.save(files[12], np.full((20, 8), 3e38, np.float32))  # finite, but the model's output is not
    sizes, detect = [], Predictor.detect

    def counting(self, videos, *args, **options):
        sizes.append(len(videos))
        return detect(self, videos, *args, **options)

    monkeypatch.setattr(Predictor, "detect", counting)
    monkeypatch.setattr(many_inputs, "_MAX_FILES", 8)
    result = model.predict_all(tmp_path / "features")
    assert max(sizes) == 8
    assert [message.partition(": ")[0] for message in result.failures] == [str(files[n]) for n in (3, 5, 12)]
    assert list(result.events) == [f"{n:02}" for n in range(20) if n not in (3, 5, 12)]
    for video, events in result.events.items():
        assert_same_events(events, model.predict(tmp_path / f"features/{video}.npy"))
