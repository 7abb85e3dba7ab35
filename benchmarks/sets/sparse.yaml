# Simulated features (benchmarks/simulate_sparse.py), with the recipe of the real sets. 1,000 steps.
base: gtea_split1.yaml
root: ../../data/sparse
train_split: [validation]
val_split: [test]
dataset: {num_classes: 20, input_dim: 64, feat_stride: 4, num_frames: 16}
opt: {epochs: 36, warmup_epochs: 4}
