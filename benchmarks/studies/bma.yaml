title: BMA with `init`'s recipe, at full length
note: docs/results.md has the commands that make these projects.
datasets:
  shrec21: ../../data/shrec21_init/config.yaml
  rat_dlc: ../../data/rat_dlc_init/config.yaml
  ludb: ../../data/ludb_init/config.yaml
  golf: ../../data/golf_init/config.yaml
  gtea_split2: ../../data/gtea_split2_init/config.yaml
  salads_split2: ../../data/salads_split2_init/config.yaml
set: {train_cfg.val_every: 0, train_cfg.fade_augmentation: false, test_cfg.contrast: 0} # contrast would favour the head
seeds: [1, 2]
variants:
  no head: {model.step_head: false}
  paper's form: {model.step_head: false, train_cfg.bma.enabled: true}
  head: {} # init's own config
  head and transport: &both {train_cfg.bma: {enabled: true, source: head, loss: exact, weight: 0.5}}
  transport's own part: {<<: *both, baseline: head}
columns: [mAP, E_b]
