title: The config that `tadkit init` writes, and BMA
note: The recipe was chosen on the first splits, so only the second confirm it. docs/results.md has the commands.
datasets:
  gtea_split1: ../../data/gtea_split1/actionformer.yaml
  gtea_split2: ../../data/gtea_split2/actionformer.yaml
  salads_split1: ../../data/salads_split1/actionformer.yaml
  salads_split2: ../../data/salads_split2/actionformer.yaml
set: {runtime.precision: float32, train_cfg.val_every: 0}
variants:
  init:
    datasets:
      gtea_split1: &gtea1 {config: ../../data/gtea_split1_init/config.yaml}
      gtea_split2: &gtea2 {config: ../../data/gtea_split2_init/config.yaml}
      salads_split1: &salads1 {config: ../../data/salads_split1_init/config.yaml}
      salads_split2: &salads2 {config: ../../data/salads_split2_init/config.yaml}
  small: &small # init's config at half the width, for about 1,200 steps
    baseline: small
    model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}
    datasets:
      gtea_split1: {<<: *gtea1, opt: {epochs: 41, warmup_epochs: 5}}
      gtea_split2: {<<: *gtea2, opt: {epochs: 41, warmup_epochs: 5}}
      salads_split1: {<<: *salads1, opt: {epochs: 22, warmup_epochs: 2}}
      salads_split2: {<<: *salads2, opt: {epochs: 22, warmup_epochs: 2}}
  small, no noise: {<<: *small, train_cfg.feature_noise: 0}
  small + BMA: {<<: *small, train_cfg.bma.enabled: true}
  TriDet: &tridet {<<: *small, model_name: TriDet, model.tridet.mlp_dim: 96}
  TriDet + BMA: {<<: *tridet, baseline: TriDet, train_cfg.bma.enabled: true}
columns: [mAP, E_b_seconds]
