title: The best forms of BMA from the screen, on the second splits
datasets:
  gtea_split2: {config: ../../data/gtea_split2_init/config.yaml, opt: {epochs: 41, warmup_epochs: 5}}
  salads_split2: {config: ../../data/salads_split2_init/config.yaml, opt: {epochs: 22, warmup_epochs: 2}}
set: {runtime.precision: float32, train_cfg.val_every: 0, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}}
variants:
  small: {}
  balanced: {train_cfg.trial: {form: plain, weight: 0.2, balanced: 1}}
  late ramp: {train_cfg.trial: {form: plain, weight: 0.5, ramp: 400}}
  default BMA: {train_cfg.bma.enabled: true}
columns: [mAP, E_b_seconds]
