# ActionFormer on the verbs of EPIC-Kitchens 100, with SlowFast features.
base: actionformer.yaml
dataset_name: epic
dataset:
  json_file: ./data/epic_kitchens/annotations/epic_kitchens_100_verb.json
  feat_folder: ./data/epic_kitchens/features
  file_ext: .npz
  num_classes: 97
  default_fps: 30
  trunc_thresh: 0.3
model:
  regression_range: [[0, 4], [2, 8], [4, 16], [8, 32], [16, 64], [32, 10000]]
  max_buffer_len_factor: 4.0
  n_mha_win_size: 9
opt:
  epochs: 16
train_cfg:
  init_loss_norm: 250
test_cfg:
  max_seg_num: 2000
  nms_sigma: 0.4
