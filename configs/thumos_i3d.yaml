# ActionFormer on THUMOS14, with two-stream I3D features.
base: actionformer.yaml
dataset_name: thumos
train_split: [validation]
val_split: [test]
dataset:
  json_file: ./data/thumos/annotations/thumos14.json
  feat_folder: ./data/thumos/i3d_features
  num_classes: 20
  input_dim: 2048
  feat_stride: 4
  num_frames: 16
model:
  n_mha_win_size: 19
test_cfg:
  voting_thresh: 0.7
  pre_nms_topk: 2000
  max_seg_num: 200
