# The BMA paper's table 11.
title: The cost of inference
note: FLOPs are two for each multiply-add of matrix products and convolutions. Speed is without NMS.
config: thumos_i3d
variants:
  ActionFormer: {train_cfg.bma.enabled: false}
  ActionFormer + BMA: {train_cfg.bma.enabled: true}
  FCOS: {config: thumos_i3d_fcos, baseline: FCOS}
  FCOS + BMA: {config: thumos_i3d_fcos, baseline: FCOS, train_cfg.bma.enabled: true}
  AFSD: {config: thumos_i3d_afsd, baseline: AFSD}
  AFSD + BMA: {config: thumos_i3d_afsd, baseline: AFSD, train_cfg.bma.enabled: true}
baseline: ActionFormer
seeds: [1, 2, 3]
columns: [parameters, flops, inference_speed]
