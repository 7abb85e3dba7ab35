title: Forms of BMA on the first splits
datasets: {gtea_split1: ../sets/gtea_split1.yaml, salads_split1: ../sets/salads_split1.yaml}
set: {dataset.max_seq_len: 256, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}, runtime.precision: bfloat16}
variants:
  baseline: {}
  no centre sampling + BMA: {train_cfg.center_sample: none, train_cfg.trial: {form: plain, weight: 0.3}}
  foreground head + BMA: {train_cfg.trial: {foreground_head: 1, form: plain, weight: 0.3}}
  foreground head + windows: {train_cfg.trial: {foreground_head: 1, form: window, weight: 0.3}}
  windows: {train_cfg.trial: {form: window, weight: 0.1}}
  unbalanced: {train_cfg.trial: {form: unbalanced, weight: 0.05}}
  debiased: {train_cfg.trial: {form: debiased, weight: 0.3}}
  bins: {train_cfg.trial: {form: bins, weight: 0.25}}
  late ramp: {train_cfg.trial: {form: plain, weight: 0.5, ramp: 400}}
  balanced: {train_cfg.trial: {form: plain, weight: 0.2, balanced: 1}}
seeds: [1]
columns: [mAP, E_b]
