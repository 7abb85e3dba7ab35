base: ego4d_omnivore.yaml
dataset:
  feat_folder: ./data/ego4d/slowfast_features
  input_dim: 2304
model:
  regression_range: [[0, 4], [2, 8], [4, 16], [8, 32], [16, 64], [32, 128], [64, 10000]]
  backbone_arch: [2, 2, 6]
