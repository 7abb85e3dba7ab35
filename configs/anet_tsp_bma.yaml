base: anet_tsp.yaml
train_cfg:
  bma:
    enabled: true
