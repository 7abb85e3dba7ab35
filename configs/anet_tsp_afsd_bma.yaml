base: anet_tsp_afsd.yaml
train_cfg:
  bma:
    enabled: true
