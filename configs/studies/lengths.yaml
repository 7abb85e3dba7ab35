# The BMA paper's table 7.
title: Short, medium and long actions
note: The groups are thirds of the instances, by length. The paper gives no limits; these are tadkit's.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  BMA: {train_cfg.bma.enabled: true}
baseline: no BMA
seeds: [1, 2, 3]
columns: [short, medium, long, mAP]
