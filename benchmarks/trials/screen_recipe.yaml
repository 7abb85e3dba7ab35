title: One change at a time to the small recipe, on the first splits
datasets:
  gtea_split1: {config: ../sets/gtea_split1.yaml, opt.epochs: 41, opt.warmup_epochs: 5}
  salads_split1: {config: ../sets/salads_split1.yaml, opt.epochs: 22, opt.warmup_epochs: 2}
set:
  dataset: {downsample_rate: 2, max_seq_len: 256}
  model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}
  loader.crop_overlap: 0
  train_cfg.offset_prior: 0
  test_cfg.max_seg_num: 2000
  train_cfg.trial.drift: 1.0
variants:
  small recipe: {}
  no noise: {train_cfg.trial.drift: 0}
  IoU-aware: {train_cfg.trial.iou_scores: 1}
  every row: {dataset: {downsample_rate: 1, max_seq_len: 512}}
seeds: [1, 2]
columns: [mAP, E_b_seconds]
