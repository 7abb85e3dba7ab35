# The BMA paper's table 3.
title: Aligning starts, ends or both
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  start: {train_cfg.bma: {enabled: true, sides: start}}
  end: {train_cfg.bma: {enabled: true, sides: end}}
  both: {train_cfg.bma: {enabled: true, sides: both}}
baseline: no BMA
seeds: [1, 2, 3]
columns: [mAP]
