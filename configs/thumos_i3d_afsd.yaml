# AFSD on THUMOS14, with two-stream I3D features: OpenTAD's settings, and the original's contrastive loss.
base: thumos_i3d.yaml
model_name: AFSD
dataset:
  downsample_rate: 3
  max_seq_len: 64
  trunc_thresh: 0.75
  crop_ratio: null
model:
  regression_range: [[0, 10000], [0, 10000], [0, 10000], [0, 10000], [0, 10000], [0, 10000]]
  afsd:
    multipliers: [1, 1, 1, 1, 1, 1]
    refine_best: false
opt:
  learning_rate: 0.00001
  weight_decay: 0.001
  epochs: 16
  warmup: false
  warmup_epochs: 0
  schedule_type: multistep # without steps: a constant rate
loader:
  batch_size: 1
  crop_overlap: 0.875
train_cfg:
  loss_weight: 10.0
  clip_grad_l2norm: 0.1
test_cfg:
  pre_nms_topk: 20000 # for each level, over all windows of a video
  min_score: 0.01
  max_seg_num: 2000
