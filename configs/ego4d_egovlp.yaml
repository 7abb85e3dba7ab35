base: ego4d_omnivore.yaml
dataset:
  feat_folder: ./data/ego4d/egovlp_features
  input_dim: 256
  num_frames: 16
model:
  embd_dim: 384
  fpn_dim: 384
  head_dim: 384
