title: Noise on simulated sparse actions
datasets: {sparse: ../sets/sparse.yaml}
set: {train_cfg.offset_prior: 0, dataset.max_seq_len: 256, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}}
variants:
  no noise: {}
  noise: {train_cfg.trial.drift: 1.0}
seeds: [1, 2]
