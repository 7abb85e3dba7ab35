# Run `tadkit demo` in this folder first, which writes the data. Then: tadkit study study.yaml --plugin plugin.py
title: A loss and a backbone from a plug-in
note: The data is synthetic, so the scores say nothing about real videos.
config: demo
set: {train_cfg.bma.enabled: false, opt.epochs: 8}
seeds: [1, 2]
variants:
  baseline: {}
  smoothness: {train_cfg.smoothness.weight: 1.0}
  gated: {model.backbone_type: gated, model.gated.radius: 3}
