base: ego4d_omnivore.yaml
dataset:
  feat_folder: [./data/ego4d/omnivore_features, ./data/ego4d/egovlp_features]
  input_dim: 1792
model:
  n_head: 12
  embd_dim: 768
  fpn_dim: 768
  head_dim: 768
