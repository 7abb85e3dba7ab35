# The BMA paper's table 5.
title: Noise on the foreground trajectory
note: The paper reports 0.03. The other values are tadkit's choice.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  noise 0: {train_cfg.bma: {enabled: true, noise: 0}}
  noise 0.01: {train_cfg.bma: {enabled: true, noise: 0.01}}
  noise 0.03: {train_cfg.bma: {enabled: true, noise: 0.03}}
  noise 0.1: {train_cfg.bma: {enabled: true, noise: 0.1}}
baseline: no BMA
seeds: [1, 2, 3]
columns: [mAP]
