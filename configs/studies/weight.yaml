# The BMA paper's table 8.
title: The weight of BMA
note: The paper uses 0.05. The other values are tadkit's choice.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  weight 0.01: {train_cfg.bma: {enabled: true, weight: 0.01}}
  weight 0.02: {train_cfg.bma: {enabled: true, weight: 0.02}}
  weight 0.05: {train_cfg.bma: {enabled: true, weight: 0.05}}
  weight 0.1: {train_cfg.bma: {enabled: true, weight: 0.1}}
  weight 0.2: {train_cfg.bma: {enabled: true, weight: 0.2}}
baseline: no BMA
seeds: [1, 2, 3]
columns: [mAP]
