base: anet_i3d_afsd.yaml
train_cfg:
  bma:
    enabled: true
