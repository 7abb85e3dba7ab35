# 1,000 steps.
base: ../../data/salads_split1/actionformer.yaml
root: ../../data/salads_split1
opt: {epochs: 45, warmup_epochs: 5}
