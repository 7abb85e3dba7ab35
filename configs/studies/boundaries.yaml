# The BMA paper's table 2.
title: Boundary errors
note: Lower errors are better. Only instances that a detection of their class overlaps have one.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  BMA: {train_cfg.bma.enabled: true}
baseline: no BMA
seeds: [1, 2, 3]
columns: [E_s, E_e, E_b, matched]
