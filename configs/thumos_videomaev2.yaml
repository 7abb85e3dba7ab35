# ActionFormer on THUMOS14, with VideoMAE V2-g features. Not run on the real features.
# VideoMAE V2's authors put them in place of I3D's in ActionFormer, and publish no config, so the rest is thumos_i3d.
base: thumos_i3d.yaml
dataset:
  feat_folder: ./data/thumos/videomaev2_features
  input_dim: 1408
