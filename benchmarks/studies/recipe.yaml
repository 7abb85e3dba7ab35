title: The config that `tadkit init` writes
note: docs/results.md has the commands that make these projects.
datasets:
  shrec21: ../../data/shrec21_init/config.yaml
  rat_social: ../../data/rat_social_init/config.yaml
  rat_dlc: ../../data/rat_dlc_init/config.yaml
  ludb: ../../data/ludb_init/config.yaml
  golf: ../../data/golf_init/config.yaml
  gtea_split1: ../../data/gtea_split1_init/config.yaml
  gtea_split2: ../../data/gtea_split2_init/config.yaml
  salads_split1: ../../data/salads_split1_init/config.yaml
  salads_split2: ../../data/salads_split2_init/config.yaml
set: {train_cfg.val_every: 1000} # only at the end, for the thresholds
seeds: [1, 2]
variants:
  init: {}
columns: [mAP, E_b_seconds]
