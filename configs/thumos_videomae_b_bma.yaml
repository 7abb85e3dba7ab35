# NOT RUN.
base: thumos_videomae_b.yaml
train_cfg:
  bma:
    enabled: true
