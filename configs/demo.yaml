# A small ActionFormer with BMA, for the synthetic data that `tadkit demo` writes.
base: actionformer.yaml
dataset_name: thumos
dataset:
  json_file: ./data/synthetic/annotations.json
  feat_folder: ./data/synthetic/features
  num_classes: 4
  input_dim: 32
  feat_stride: 4
  num_frames: 16
  max_seq_len: 192
model:
  backbone_arch: [2, 1, 3]
  regression_range: [[0, 4], [4, 8], [8, 16], [16, 10000]]
  n_mha_win_size: 7
  n_head: 2
  embd_dim: 32
  fpn_dim: 32
  head_dim: 32
opt:
  learning_rate: 0.005
  epochs: 22
  warmup_epochs: 3
loader:
  batch_size: 4
train_cfg:
  bma:
    enabled: true
test_cfg:
  max_seg_num: 100
