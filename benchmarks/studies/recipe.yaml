title: The config that `tadkit init` writes, against ActionFormer's recipe
note: The recipe was chosen on the first splits, and is confirmed here on the second.
datasets:
  gtea_split2: ../../data/gtea_split2/actionformer.yaml
  salads_split2: ../../data/salads_split2/actionformer.yaml
variants:
  actionformer.yaml: {}
  init:
    datasets: # each written by `tadkit init`; see docs/results.md
      gtea_split2: {config: ../../data/gtea_split2_init/config.yaml}
      salads_split2: {config: ../../data/salads_split2_init/config.yaml}
columns: [mAP, E_b]
