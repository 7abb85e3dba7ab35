"""Write factorial.yaml: 18 changes at once, in a Plackett-Burman design on one set and its mirror image on the other."""

import json
from pathlib import Path

import numpy as np
import yaml

FACTORS = {
    "several periods": ({"train_cfg.trial.periods": [16]}, {"train_cfg.trial.periods": [4, 16, 64]}),
    "noise 1.1": ({"train_cfg.trial.drift": 0.7}, {"train_cfg.trial.drift": 1.1}),
    "fade": ({}, {"train_cfg.trial.fade": 0.7}),
    "mixup": ({}, {"train_cfg.trial.mixup": 0.3}),
    "speed": ({}, {"train_cfg.trial.speed": 0.4}),
    "channel dropout": ({}, {"train_cfg.trial.channel_dropout": 0.2}),
    "foreground head": ({}, {"train_cfg.trial.foreground_head": 1}),
    "IoU-aware": ({}, {"train_cfg.trial.iou_scores": 1}),
    "no centre sampling": ({}, {"train_cfg.center_sample": "none"}),
    "long crops": ({}, {"dataset.max_seq_len": 512, "loader.batch_size": 1}),
    "width 96": tuple({f"model.{part}_dim": width for part in ("embd", "fpn", "head")} for width in (64, 96)),
    "rate 0.002": ({}, {"opt.learning_rate": 0.002}),
    "weight decay 0.3": ({}, {"opt.weight_decay": 0.3}),
    "droppath 0.3": ({}, {"train_cfg.droppath": 0.3}),
    "window 17": ({}, {"model.n_mha_win_size": 17}),
    "no stem": ({}, {"model.backbone_arch": [2, 0, 5]}),
    "blank": ({}, {"train_cfg.trial.blank": 0.15}),
    "blend": ({}, {"train_cfg.trial.blend": 0.5}),
}
SQUARES = {n * n % 23 for n in range(23)}
DESIGN = [[(row + column) % 23 in SQUARES for column in range(len(FACTORS))] for row in range(23)]
DESIGN.append([False] * len(FACTORS))


def settings(row, name):
    chosen = {key: value for on, pair in zip(row, FACTORS.values(), strict=True) for key, value in pair[on].items()}
    span = 2 * chosen.get("dataset.max_seq_len", 256)
    database = json.loads(Path(f"data/{name}/annotations.json").read_text())["database"]
    rows = [
        len(np.load(f"data/{name}/features/{key}.npy")) for key in database if database[key]["subset"] == "training"
    ]
    epochs = round(1200 / (sum(-(-count // span) for count in rows) // chosen.get("loader.batch_size", 2)))
    return chosen | {"opt.epochs": epochs - round(epochs / 10), "opt.warmup_epochs": round(epochs / 10)}


if __name__ == "__main__":
    study = {
        "datasets": {
            "gtea_split1": {"config": "../sets/gtea_split1.yaml"},
            "salads_split1": {"config": "../sets/salads_split1.yaml"},
        },
        "set": {
            "loader.crop_overlap": 0,
            "train_cfg.offset_prior": 0,
            "test_cfg.max_seg_num": 2000,
            "dataset.downsample_rate": 2,
            "dataset.max_seq_len": 256,
        },
        "variants": {
            f"row {n}": {
                "datasets": {
                    "gtea_split1": settings(row, "gtea_split1"),
                    "salads_split1": settings([not on for on in row], "salads_split1"),
                }
            }
            for n, row in enumerate(DESIGN)
        },
        "seeds": [1],
    }
    Path(__file__).with_suffix(".yaml").write_text(yaml.safe_dump(study, sort_keys=False))
