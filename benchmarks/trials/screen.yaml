title: Screening on the first splits
datasets: {gtea_split1: ../sets/gtea_split1.yaml, salads_split1: ../sets/salads_split1.yaml}
set: {dataset.max_seq_len: 256, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}, runtime.precision: bfloat16}
variants:
  baseline: {}
  noise 1: {train_cfg.trial.noise: 1}
  row noise 0.7: {train_cfg.trial.row_noise: 0.7}
  channel dropout 0.3: {train_cfg.trial.channel_dropout: 0.3}
  speed: {train_cfg.trial.speed: 0.4}
  mixup: {train_cfg.trial.mixup: 0.5}
  IoU-aware scores: {train_cfg.trial.iou_scores: 1}
  cap 2000: {test_cfg.max_seg_num: 2000}
  voting: {test_cfg.class_voting: true}
seeds: [1, 2]
columns: [mAP, E_b]
