# The BMA paper's table 10.
title: The Sinkhorn solver's settings
note: The paper uses 20 iterations, epsilon 0.05 and power 1. The other values are tadkit's choice.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  BMA: {train_cfg.bma: {enabled: true, iterations: 20, epsilon: 0.05, power: 1}}
  iterations 5: {train_cfg.bma: {enabled: true, iterations: 5}}
  iterations 10: {train_cfg.bma: {enabled: true, iterations: 10}}
  iterations 50: {train_cfg.bma: {enabled: true, iterations: 50}}
  epsilon 0.01: {train_cfg.bma: {enabled: true, epsilon: 0.01}}
  epsilon 0.1: {train_cfg.bma: {enabled: true, epsilon: 0.1}}
  power 2: {train_cfg.bma: {enabled: true, power: 2}}
baseline: no BMA
seeds: [1, 2, 3]
columns: [mAP]
