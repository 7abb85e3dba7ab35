# thumos_i3d with the parts of `tadkit init`'s recipe that apply to it (docs/results.md). Its actions are too short
# for every second row.
# Not yet run on the real THUMOS14 features. The higher cap makes its score incomparable with ActionFormer's published one.
base: thumos_i3d.yaml
train_cfg:
  feature_noise: 1.0
test_cfg:
  max_seg_num: 2000
