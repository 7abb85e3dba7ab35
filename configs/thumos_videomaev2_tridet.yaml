# TriDet on THUMOS14, with VideoMAE V2-g features. Not run on the real features.
# The settings are those of thumos_videomae2.yaml in dingfengshi/tridetplus.
base: thumos_i3d_tridet.yaml
dataset:
  feat_folder: ./data/thumos/videomaev2_features
  input_dim: 1408
model:
  tridet:
    window_factor: 2.5
