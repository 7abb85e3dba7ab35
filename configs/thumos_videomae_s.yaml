# ActionFormer on THUMOS14's videos, with adapters in VideoMAE-S. The settings are AdaTAD's published ones, apart from
# what docs/extractor-training.md lists. NOT RUN: neither the videos nor the weights were at hand. First run:
#   tadkit extract data/thumos/videos --out data/thumos/videomae_s --model MCG-NJU/videomae-small-finetuned-kinetics \
#     --fps 7.5 --window 1 --stride 1 --size 160 --clip 16
base: actionformer.yaml
dataset_name: thumos
train_split: [validation]
val_split: [test]
dataset:
  json_file: ./data/thumos/annotations/thumos14.json
  feat_folder: ./data/thumos/videomae_s
  num_classes: 20
  input_dim: 384
  default_fps: 7.5
  feat_stride: 1
  num_frames: 1
  max_seq_len: 768
  trunc_thresh: 0.75
  standardise: false
  extractor: {model: MCG-NJU/videomae-small-finetuned-kinetics, fps: 7.5, window: 1, stride: 1, size: 160, clip: 16}
  train_extractor: {enabled: true, rate_factor: 2, zoom: 0.5, flip: true, time_shift: false, chunk_frames: 256}
model:
  n_mha_win_size: -1
  max_buffer_len_factor: 1.0
opt:
  epochs: 95
  early_stop_epochs: 60
test_cfg:
  voting_thresh: 0.7
  nms_sigma: 0.7
  pre_nms_topk: 2000
  max_seg_num: 2000
