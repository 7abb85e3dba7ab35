title: Each detector without and with BMA, on the real feature sets
note: Width 128, 1,000 steps, one seed.
datasets:
  gtea_split1: ../sets/gtea_split1.yaml
  gtea_split2: ../sets/gtea_split2.yaml
  salads_split1: ../sets/salads_split1.yaml
  salads_split2: ../sets/salads_split2.yaml
variants:
  ActionFormer: {}
  ActionFormer + BMA: {train_cfg.bma.enabled: true}
  FCOS: &fcos {baseline: FCOS, model_name: FCOS, test_cfg.pre_nms_thresh: 0.03}
  FCOS + BMA: {<<: *fcos, train_cfg.bma.enabled: true}
  AFSD: &afsd {baseline: AFSD, model_name: AFSD, dataset.max_seq_len: 256, model.afsd.frames_per_step: 1}
  AFSD + BMA: {<<: *afsd, train_cfg.bma.enabled: true}
seeds: [1]
columns: [mAP, E_b]
