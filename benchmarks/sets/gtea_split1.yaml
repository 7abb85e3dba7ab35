# 1,000 steps.
base: ../../data/gtea_split1/actionformer.yaml
root: ../../data/gtea_split1
opt: {epochs: 90, warmup_epochs: 10}
