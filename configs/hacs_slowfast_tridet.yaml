# TriDet on HACS Segments, with SlowFast features. Not run on the real data.
# The settings are those of hacs_slowfast.yaml in TriDet's release.
base: actionformer.yaml
dataset_name: anet
model_name: TriDet
dataset:
  json_file: ./data/hacs-1.1.1/annotations/HACS_segments_v1.1.1.json
  feat_folder: ./data/hacs-1.1.1/slowfast_features
  num_classes: 200
  input_dim: 2304
  feat_stride: 8
  num_frames: 32
  default_fps: 15
  max_seq_len: 960
model:
  max_buffer_len_factor: 1.0
  embd_dim: 1024
  fpn_dim: 1024
  head_dim: 1024
  head_kernel_size: 5
  use_abs_pe: true
  tridet:
    window: 3
    window_factor: 1.2
    mlp_dim: 1024
    init_std: 0.1
    bins: 14
    boundary_kernel_size: 1
    iou_power: 1.0
    input_noise: 0.2
opt:
  learning_rate: 0.001
  eta_min: 0.0005
  weight_decay: 0.03
  epochs: 4
  warmup_epochs: 7
loader:
  batch_size: 16
train_cfg:
  init_loss_norm: 400
  clip_grad_l2norm: 0.5
  label_smoothing: 0.1
test_cfg:
  voting_thresh: 0.95
  pre_nms_topk: 2000
  max_seg_num: 250
  nms_sigma: 0.75
