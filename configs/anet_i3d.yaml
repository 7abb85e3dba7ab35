# ActionFormer on ActivityNet 1.3, with I3D features. It finds actions; video-level scores name them.
base: actionformer.yaml
dataset_name: anet
dataset:
  json_file: ./data/anet_1.3/annotations/anet1.3_i3d_filtered.json
  feat_folder: ./data/anet_1.3/i3d_features
  file_prefix: v_
  num_classes: 1
  input_dim: 2048
  num_frames: 16
  default_fps: 25
  max_seq_len: 192
  force_upsampling: true
model:
  max_buffer_len_factor: 1.0
  n_mha_win_size: [7, 7, 7, 7, 7, -1]
  embd_dim: 256
  fpn_dim: 256
  head_dim: 256
  use_abs_pe: true
opt:
  learning_rate: 0.001
  epochs: 10
loader:
  batch_size: 16
train_cfg:
  init_loss_norm: 200
  label_smoothing: 0.1
  loss_weight: 2.0
test_cfg:
  voting_thresh: 0.9
  pre_nms_topk: 2000
  max_seg_num: 100
  multiclass_nms: false
  nms_sigma: 0.75
  ext_score_file: ./data/anet_1.3/annotations/cuhk_val_simp_share.json
  duration_thresh: 0.001
