# NOT RUN.
base: anet_videomae_s.yaml
train_cfg:
  bma:
    enabled: true
