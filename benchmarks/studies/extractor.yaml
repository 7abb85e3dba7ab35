title: A trained extractor against a frozen one
note: docs/extractor-training.md has the command that makes this project.
config: ../../data/golf_trained/config.yaml
set: {train_cfg.val_every: 0}
variants:
  frozen: {dataset.train_extractor.enabled: false}
  frozen, with the views: {opt.rate_factors: {trained_extractor: 0}}
  trained: {} # init's own config
columns: [mAP, mAP@0.7]
