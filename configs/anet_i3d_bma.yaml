base: anet_i3d.yaml
train_cfg:
  bma:
    enabled: true
