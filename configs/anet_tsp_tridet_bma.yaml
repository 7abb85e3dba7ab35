base: anet_tsp_tridet.yaml
train_cfg:
  bma:
    enabled: true
