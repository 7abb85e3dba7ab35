base: anet_i3d_fcos.yaml
train_cfg:
  bma:
    enabled: true
