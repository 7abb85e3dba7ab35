# AFSD on ActivityNet 1.3, with TSP features.
base: anet_i3d_afsd.yaml
dataset:
  json_file: ./data/anet_1.3/annotations/anet1.3_tsp_filtered.json
  feat_folder: ./data/anet_1.3/tsp_features
  input_dim: 512
  default_fps: 15
