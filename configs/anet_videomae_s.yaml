# ActionFormer on ActivityNet 1.3's videos, with adapters in VideoMAE-S. The settings are AdaTAD's published ones, apart
# from what docs/extractor-training.md lists. NOT RUN: neither the videos nor the weights were at hand. First run:
#   tadkit extract data/anet_1.3/videos --out data/anet_1.3/videomae_s \
#     --model MCG-NJU/videomae-small-finetuned-kinetics --fps 6.4 --window 4 --stride 4 --size 160 --clip 16
base: anet_i3d.yaml
dataset:
  feat_folder: ./data/anet_1.3/videomae_s
  input_dim: 384
  default_fps: 6.4
  feat_stride: 4
  num_frames: 4
  standardise: false
  extractor: {model: MCG-NJU/videomae-small-finetuned-kinetics, fps: 6.4, window: 4, stride: 4, size: 160, clip: 16}
  train_extractor: {enabled: true, rate_factor: 0.1, zoom: 0.5, flip: true, time_shift: false, chunk_frames: 256}
model:
  n_mha_win_size: -1
loader:
  micro_batches: 4
test_cfg:
  nms_sigma: 0.7
