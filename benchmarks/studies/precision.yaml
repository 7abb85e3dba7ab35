title: Training in float32 and in bfloat16
note: Width 64, crops of 256, 1,000 steps.
datasets:
  gtea_split1: ../sets/gtea_split1.yaml
  salads_split1: ../sets/salads_split1.yaml
  gtea_split2: ../sets/gtea_split2.yaml
  salads_split2: ../sets/salads_split2.yaml
set: {dataset.max_seq_len: 256, model: {embd_dim: 64, fpn_dim: 64, head_dim: 64}}
variants:
  float32: {runtime.precision: float32}
  bfloat16: {runtime.precision: bfloat16}
seeds: [1, 2, 3, 4]
