title: Augmentations on simulated features with sparse actions
datasets: {sparse: ../sets/sparse.yaml}
set: {dataset.max_seq_len: 256, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}, runtime.precision: bfloat16}
variants:
  baseline: {}
  row noise 0.7: {train_cfg.trial.row_noise: 0.7}
  speed: {train_cfg.trial.speed: 0.4}
  mixup: {train_cfg.trial.mixup: 0.5}
seeds: [1, 2]
columns: [mAP, E_b]
