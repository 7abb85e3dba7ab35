title: Combined augmentations on the first splits
datasets: {gtea_split1: ../sets/gtea_split1.yaml, salads_split1: ../sets/salads_split1.yaml}
set: {dataset.max_seq_len: 256, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}, runtime.precision: bfloat16}
variants:
  baseline: {}
  row noise + speed: {train_cfg.trial: {row_noise: 0.7, speed: 0.4}}
  row noise + speed + mixup: {train_cfg.trial: {row_noise: 0.7, speed: 0.4, mixup: 0.3}}
seeds: [1]
columns: [mAP, E_b]
