import pytest

from tadkit.datasets.synthetic import write_synthetic

CONFIG = """
base: demo.yaml
root: .
devices: [cpu]
dataset: {json_file: annotations.json, feat_folder: features, max_seq_len: 64}
model: {backbone_arch: [1, 1, 2], regression_range: [[0, 8], [8, 16], [16, 1000]], embd_dim: 8, fpn_dim: 8, head_dim: 8}
opt: {epochs: 3, warmup_epochs: 1}
train_cfg: {dropout: 0.1, bma: {noise: 0.01}}
"""


@pytest.fixture
def config(tmp_path):
    """A config file beside its synthetic data: 4 epochs of 3 steps."""
    write_synthetic(tmp_path, training=12, validation=3, rows=(40, 100))
    (tmp_path / "tiny.yaml").write_text(CONFIG)
    return tmp_path / "tiny.yaml"
