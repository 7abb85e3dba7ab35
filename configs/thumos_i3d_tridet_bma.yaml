base: thumos_i3d_tridet.yaml
train_cfg:
  bma:
    enabled: true
