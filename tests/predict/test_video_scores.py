import json

import numpy as np
import pytest
from tiny import WIDTH, tiny_config, write_tiny_data

import tadkit


def test_a_class_agnostic_model_gets_its_names_from_the_scores(tmp_path, caplog):
    write_tiny_data(tmp_path)
    scores = tmp_path / "scores.json"
    scores.write_text(json.dumps({f"synthetic_00{n}": [0.1, 0.2, 0.7] for n in range(6)}))
    changes = {"dataset.num_classes": 1, "opt.epochs": 1, "test_cfg.ext_score_file": str(scores)}
    run = tadkit.train(tiny_config("LocPointTransformer", tmp_path, changes))
    rows = np.zeros((40, WIDTH), np.float32)

    def labels(**options):
        return {event.label for event in tadkit.load(run).predict(rows, threshold=0, fps=30, **options)}

    assert labels(video_id="synthetic_000") == {"class_1", "class_2"}
    assert labels() == {"action"} and "without a video_id" in caplog.text
    (tmp_path / "features/synthetic_001.npy").rename(tmp_path / "features/new.npy")
    tadkit.load(run).predict_all(tmp_path / "features", threshold=0, fps=30).save(tmp_path / "all.json")
    saved = json.loads((tmp_path / "all.json").read_text())["results"]
    assert (saved["new"][0]["label"], saved["synthetic_000"][0]["label"]) == ("action", "class_2")

    (tmp_path / "annotations.json").unlink()
    assert labels(video_id="synthetic_000") == {"class 1", "class 2"}
    scores.unlink()
    assert labels(video_id="synthetic_000") == {"action"} and "scores.json: not found" in caplog.text
    with pytest.raises(tadkit.TadkitError, match="cannot be read"):
        tadkit.load(run, overrides={"test_cfg.ext_score_file": str(scores)})


@pytest.mark.parametrize("key", ["class", "classes"])
def test_scores_in_another_order_with_their_names_give_the_same(tmp_path, key):
    write_tiny_data(tmp_path)
    rows = {f"synthetic_00{n}": np.random.default_rng(n).random(3) for n in range(6)}
    order = [2, 0, 1]
    plain, named = tmp_path / "plain.json", tmp_path / "named.json"
    plain.write_text(json.dumps({video: row.tolist() for video, row in rows.items()}))
    shuffled = {video: row[order].tolist() for video, row in rows.items()}
    named.write_text(json.dumps({"results": shuffled, key: [f"class_{n}" for n in order]}))
    changes = {"dataset.num_classes": 1, "opt.epochs": 1}
    run = tadkit.train(tiny_config("LocPointTransformer", tmp_path, changes))

    def events(scores):
        model = tadkit.load(run, overrides={"test_cfg.ext_score_file": str(scores)})
        return model.predict(tmp_path / "features/synthetic_001.npy", threshold=0, fps=30)

    def evaluated(scores):
        cfg = tiny_config("LocPointTransformer", tmp_path, changes | {"test_cfg.ext_score_file": str(scores)})
        metrics = tadkit.evaluate_run(cfg, run, out=scores.with_suffix(""))
        return metrics.average_mAP, json.loads((scores.with_suffix("") / "detections.json").read_text())

    expected = events(plain)
    assert events(named) == expected != []
    assert evaluated(named) == evaluated(plain)
    (tmp_path / "annotations.json").unlink()
    assert events(named) == expected
