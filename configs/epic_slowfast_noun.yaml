# ActionFormer on the nouns of EPIC-Kitchens 100, with SlowFast features.
base: epic_slowfast_verb.yaml
dataset:
  json_file: ./data/epic_kitchens/annotations/epic_kitchens_100_noun.json
  num_classes: 300
train_cfg:
  label_smoothing: 0.1
