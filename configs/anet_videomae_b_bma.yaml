# NOT RUN.
base: anet_videomae_b.yaml
train_cfg:
  bma:
    enabled: true
