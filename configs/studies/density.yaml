# The BMA paper's table 6.
title: Videos with sparse and dense boundaries
note: The groups are halves of the videos, by boundaries a minute. The paper gives no limits; these are tadkit's.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  BMA: {train_cfg.bma.enabled: true}
baseline: no BMA
seeds: [1, 2, 3]
columns: [sparse, dense, mAP]
