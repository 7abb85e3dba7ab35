# The BMA paper's table 12.
title: The cost of training
note: Time is scaled from the first steps of an epoch, after a warm-up. Memory is without the cache of features.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  BMA: {train_cfg.bma.enabled: true}
baseline: no BMA
seeds: [1, 2, 3]
columns: [training_time, training_memory]
