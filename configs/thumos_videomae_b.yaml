# The same with VideoMAE-B. NOT RUN. Extract as there, with this model and folder.
base: thumos_videomae_s.yaml
dataset:
  feat_folder: ./data/thumos/videomae_b
  input_dim: 768
  extractor: {model: MCG-NJU/videomae-base-finetuned-kinetics}
  train_extractor: {rate_factor: 1}
