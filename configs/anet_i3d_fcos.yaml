# FCOS on ActivityNet 1.3, with ActionFormer's features and schedule. No recipe is published, and this one is not tuned.
base: anet_i3d.yaml
model_name: FCOS
train_cfg:
  label_smoothing: 0.0
  loss_weight: 1.0
test_cfg:
  pre_nms_thresh: 0.03 # the score is a square root
