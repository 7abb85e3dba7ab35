title: The config that `tadkit init` writes, on simulated sparse actions
note: Both train for about 1,000 steps. The features are simulated.
datasets:
  sparse: ../sets/sparse.yaml
set: {runtime.precision: float32}
variants:
  actionformer.yaml: {train_cfg.offset_prior: 0}
  init: {config: ../../data/sparse_init/config.yaml, opt: {epochs: 11, warmup_epochs: 1}}
columns: [mAP, E_b_seconds]
