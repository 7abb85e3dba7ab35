# The same with VideoMAE-B. NOT RUN. Extract as there, with this model and folder.
base: anet_videomae_s.yaml
dataset:
  feat_folder: ./data/anet_1.3/videomae_b
  input_dim: 768
  extractor: {model: MCG-NJU/videomae-base-finetuned-kinetics}
