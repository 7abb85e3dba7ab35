title: Forms of BMA with the small recipe, on the first splits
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
  default BMA: {train_cfg.bma.enabled: true}
  no centre sampling + BMA: {train_cfg.center_sample: none, train_cfg.trial: {form: plain, weight: 0.3}}
  foreground head + BMA: {train_cfg.trial: {foreground_head: 1, form: plain, weight: 0.3}}
  foreground head + windows: {train_cfg.trial: {foreground_head: 1, form: window, weight: 0.3}}
  windows: {train_cfg.trial: {form: window, weight: 0.1}}
  unbalanced: {train_cfg.trial: {form: unbalanced, weight: 0.05}}
  debiased: {train_cfg.trial: {form: debiased, weight: 0.3}}
  bins: {train_cfg.trial: {form: bins, weight: 0.25}}
  late ramp: {train_cfg.trial: {form: plain, weight: 0.5, ramp: 400}}
  balanced: {train_cfg.trial: {form: plain, weight: 0.2, balanced: 1}}
seeds: [1, 2]
columns: [mAP, E_b]
