# NOT RUN.
base: thumos_videomae_s.yaml
train_cfg:
  bma:
    enabled: true
