# AFSD on ActivityNet 1.3, with I3D features. Each video is resized to one window. OpenTAD's settings for TSP features,
# and the original's contrastive loss.
base: anet_i3d.yaml
model_name: AFSD
dataset:
  max_seq_len: 96
  crop_ratio: null
model:
  embd_dim: 512
  # In frames: 0-30, 15-60, 30-120, 60-240, 96-768 and 256-768.
  regression_range: [[0, 3.75], [1.875, 7.5], [3.75, 15], [7.5, 30], [12, 96], [32, 96]]
  afsd:
    frames_per_step: 8
    refine_tiou: 0.6
    refine_loss: smooth_l1
opt:
  weight_decay: 0.0001
  epochs: 9
  warmup_epochs: 1
  schedule_type: multistep
  schedule_steps: [4] # after the warm-up, so after 5 epochs in all
train_cfg:
  loss_weight: 1.0
test_cfg:
  nms_sigma: 0.85
