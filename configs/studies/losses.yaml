# The BMA paper's table 4, with exact 1-D transport added.
title: Losses between the predicted and the target boundaries
note: The paper only names the other losses. Their definitions are tadkit's, and all have the same weight.
config: thumos_i3d
variants:
  no BMA: {train_cfg.bma.enabled: false}
  BCE: {train_cfg.bma: {enabled: true, loss: bce}}
  L2: {train_cfg.bma: {enabled: true, loss: l2}}
  KL: {train_cfg.bma: {enabled: true, loss: kl}}
  exact transport: {train_cfg.bma: {enabled: true, loss: exact}}
  Sinkhorn: {train_cfg.bma: {enabled: true, loss: sinkhorn}}
baseline: no BMA
seeds: [1, 2, 3]
columns: [mAP]
