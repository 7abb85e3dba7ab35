# ActionFormer on Ego4D Moment Queries, with Omnivore features.
base: actionformer.yaml
dataset_name: ego4d
dataset:
  json_file: ./data/ego4d/annotations/ego4d.json
  feat_folder: ./data/ego4d/omnivore_features
  num_classes: 110
  input_dim: 1536
  default_fps: 30
  trunc_thresh: 0.3
  max_seq_len: 1024
model:
  regression_range: [[0, 4], [2, 8], [4, 16], [8, 32], [16, 64], [32, 128], [64, 256], [128, 10000]]
  backbone_arch: [2, 2, 7]
  max_buffer_len_factor: 4.0
  n_mha_win_size: 9
  use_abs_pe: true
opt:
  epochs: 10
train_cfg:
  dropout: 0.1
test_cfg:
  max_seg_num: 2000
  nms_sigma: 0.9
  voting_thresh: 0.95
