# TriDet on ActivityNet 1.3, with I3D features. The settings are those published for TSP features, except that the
# learning rate falls to 0, not to 0.00005.
base: anet_i3d.yaml
model_name: TriDet
dataset:
  max_seq_len: 768
  force_upsampling: false
model:
  head_dim: 512
  tridet:
    window: 15
    window_factor: 1.3
    mlp_dim: 2048
    bins: 12
    iou_power: 1.0
    input_noise: 0.5
opt:
  weight_decay: 0.04
  epochs: 5
  warmup_epochs: 10
train_cfg:
  init_loss_norm: 400
  clip_grad_l2norm: 0.4
  loss_weight: 1.0
test_cfg:
  voting_thresh: 0.95
  max_seg_num: 200
  nms_sigma: 0.7
  duration_thresh: 0.1
