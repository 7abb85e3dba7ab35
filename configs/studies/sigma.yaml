# The BMA paper's table 9.
title: The width of the target measures
note: Sigma is in feature steps. The paper uses 1; the other values are tadkit's choice.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  sigma 0.5: {train_cfg.bma: {enabled: true, sigma: 0.5}}
  sigma 1: {train_cfg.bma: {enabled: true, sigma: 1}}
  sigma 2: {train_cfg.bma: {enabled: true, sigma: 2}}
  sigma 4: {train_cfg.bma: {enabled: true, sigma: 4}}
baseline: no BMA
seeds: [1, 2, 3]
columns: [mAP]
