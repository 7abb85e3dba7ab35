title: BMA where a loss that knows about displacement should matter
note: Short runs of a narrow model, scored at tIoU 0.5 to 0.9 on held-back training videos. Run from the repository's root, after benchmarks/spoil_labels.py.
datasets:
  shrec21: {config: ../../data/shrec21_init/config.yaml, dataset.json_file: data/shrec21_init/clean.json, opt: {epochs: 7, warmup_epochs: 1}}
  ludb: {config: ../../data/ludb_init/config.yaml, dataset.json_file: data/ludb_init/clean.json, opt: {epochs: 4, warmup_epochs: 1}}
set:
  dataset.tiou_thresholds: [0.5, 0.6, 0.7, 0.8, 0.9]
  model: {members: 1, step_head: false, embd_dim: 64, fpn_dim: 64, head_dim: 64, fcos: {groups: 8, tower_blocks: 2}, afsd: {groups: 8, frames_per_step: 1, contrastive_weight: 0}}
  opt.learning_rate: 0.003
  train_cfg: {val_every: 0, feature_noise: 0, fade_augmentation: false, bma: {enabled: true, source: head, loss: exact, weight: 0}}
seeds: [1, 2]
variants: # Each condition has the head alone, and the head with transport.
  clean: &clean {baseline: clean, model_name: LocPointTransformer}
  clean, transport: {<<: *clean, train_cfg.bma.weight: 0.5}
  jitter: &jitter {baseline: jitter, datasets: {shrec21: {dataset.json_file: data/shrec21_init/jitter.json}, ludb: {dataset.json_file: data/ludb_init/jitter.json}}}
  jitter, transport: {<<: *jitter, train_cfg.bma.weight: 0.5}
  lag: &lag {baseline: lag, datasets: {shrec21: {dataset.json_file: data/shrec21_init/lag.json}, ludb: {dataset.json_file: data/ludb_init/lag.json}}}
  lag, transport: {<<: *lag, train_cfg.bma.weight: 0.5}
  few: &few {baseline: few, datasets: {shrec21: {dataset.json_file: data/shrec21_init/few.json, opt.epochs: 31}, ludb: {dataset.json_file: data/ludb_init/few.json, opt.epochs: 19}}}
  few, transport: {<<: *few, train_cfg.bma.weight: 0.5}
  FCOS: &FCOS {baseline: FCOS, model_name: FCOS}
  FCOS, transport: {<<: *FCOS, train_cfg.bma.weight: 0.5}
  AFSD: &AFSD {baseline: AFSD, model_name: AFSD}
  AFSD, transport: {<<: *AFSD, train_cfg.bma.weight: 0.5}
columns: [mAP, E_b]
