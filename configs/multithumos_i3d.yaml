# ActionFormer on MultiTHUMOS, with THUMOS14's two-stream I3D features. Not run on the real data.
# The settings are those of actionformer/multithumos_i3d.py in OpenTAD.
base: thumos_i3d.yaml
train_split: [training]
val_split: [validation]
dataset:
  json_file: ./data/multithumos/annotations/multithumos_anno.json
  num_classes: 65
  tiou_thresholds: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
model:
  backbone_arch: [3, 0, 5]
opt:
  epochs: 60
  early_stop_epochs: 45
test_cfg:
  pre_nms_topk: 8000
  max_seg_num: 8000
