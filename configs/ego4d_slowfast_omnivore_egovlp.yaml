base: ego4d_omnivore.yaml
dataset:
  feat_folder: [./data/ego4d/slowfast_features, ./data/ego4d/omnivore_features, ./data/ego4d/egovlp_features]
  input_dim: [2304, 1536, 256]
model:
  n_head: 16
  embd_dim: [256, 384, 384]
  fpn_dim: 1024
  head_dim: 1024
