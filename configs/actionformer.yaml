# What all of ActionFormer's published recipes share. A base for other configs: it names no data.
dataset:
  crop_ratio: [0.9, 1.0]
opt:
  learning_rate: 0.0001
  weight_decay: 0.05
loader:
  batch_size: 2
train_cfg:
  init_loss_norm: 100
  clip_grad_l2norm: 1.0
test_cfg:
  min_score: 0.001
