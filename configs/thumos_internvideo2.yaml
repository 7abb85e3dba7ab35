# ActionFormer on THUMOS14, with InternVideo2-6B features. Not run on the real features.
# The settings are those of mamba_thumos_new.yaml in OpenGVLab/video-mamba-suite, with attention in place of Mamba.
base: thumos_i3d.yaml
dataset:
  feat_folder: ./data/thumos/internvideo2_features
  file_ext: _spatial_feature.pt
  input_dim: 3200
opt:
  epochs: 45
