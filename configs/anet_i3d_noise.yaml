# anet_i3d with the feature noise that helped on small data sets (docs/results.md).
# Not yet run on the real ActivityNet features.
base: anet_i3d.yaml
train_cfg:
  feature_noise: 1.0
