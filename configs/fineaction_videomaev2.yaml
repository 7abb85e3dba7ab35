# ActionFormer on FineAction, with VideoMAE V2-g features. It finds actions; video-level scores name them.
# Not run on the real data. The settings are those of actionformer/fineaction_videomaev2_g.py in OpenTAD, which
# resizes the rows with RoIAlign where tadkit interpolates.
base: anet_i3d.yaml
dataset:
  json_file: ./data/fineaction/annotations/annotations_gt.json
  feat_folder: ./data/fineaction/videomaev2_features
  file_prefix: null
  input_dim: 1408
  feat_stride: 0
test_cfg:
  ext_score_file: ./data/fineaction/classifiers/new_swinB_1x1x256_views2x3_max_label_avg_prob.json
