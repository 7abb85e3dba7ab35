# FCOS on THUMOS14, with ActionFormer's features and schedule. No recipe is published, and this one is not tuned.
base: thumos_i3d.yaml
model_name: FCOS
test_cfg:
  pre_nms_thresh: 0.03 # the score is a square root
