# The BMA paper's table 1. `--data thumos` runs one of the two data sets.
title: Three detectors without and with BMA
datasets:
  thumos: thumos_i3d
  anet: anet_i3d
variants:
  ActionFormer: {train_cfg.bma.enabled: false}
  ActionFormer + BMA: {train_cfg.bma.enabled: true}
  FCOS: &fcos
    config: thumos_i3d_fcos
    datasets: {anet: anet_i3d_fcos}
    baseline: FCOS
  FCOS + BMA: {<<: *fcos, train_cfg.bma.enabled: true}
  AFSD: &afsd
    config: thumos_i3d_afsd
    datasets: {anet: anet_i3d_afsd}
    baseline: AFSD
  AFSD + BMA: {<<: *afsd, train_cfg.bma.enabled: true}
baseline: ActionFormer
seeds: [1, 2, 3]
columns: [mAP@each, mAP]
