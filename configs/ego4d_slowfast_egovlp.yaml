base: ego4d_omnivore_egovlp.yaml
dataset:
  feat_folder: [./data/ego4d/slowfast_features, ./data/ego4d/egovlp_features]
  input_dim: 2560
