# TriDet on THUMOS14, with two-stream I3D features: its published settings.
base: thumos_i3d.yaml
model_name: TriDet
model:
  tridet:
    init_std: 0.0 # as published; the SGP layers' gated branches then get no gradient and stay at 0
    input_noise: 0.0005
opt:
  weight_decay: 0.025
  epochs: 20
  warmup_epochs: 20
test_cfg:
  max_seg_num: 2000
