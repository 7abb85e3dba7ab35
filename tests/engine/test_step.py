"""What makes a step fast on a GPU, checked without one; and the optimiser against PyTorch's own."""

import copy
import functools

import pytest
import torch
from torch._dynamo.eval_frame import _debug_get_cache_entry_list
from torch.utils._python_dispatch import TorchDispatchMode

from tadkit.config import load_config
from tadkit.datasets.batching import example_batch
from tadkit.engine.training.optimizer import FlatOptimizer, parameter_groups
from tadkit.engine.training.step import Stepper
from tadkit.engine.training.trainer import Trainer
from tadkit.modeling.blocks import TransformerBlock
from tadkit.modeling.detectors import build_detector


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func.overloadpacket.__name__)
        return func(*args, **(kwargs or {}))


def calls_of_a_step(config, **settings):
    trainer = Trainer(load_config(config, settings))
    batch = next(trainer.batches.between(0, 1))
    with Calls() as calls:
        trainer.stepper(batch, 0)
    return calls.names


def test_a_step_never_reads_the_device_nor_loops_over_videos(config):
    few, many = (calls_of_a_step(config, **{"loader.batch_size": size}) for size in (2, 12))
    assert not {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "equal"} & set(few)
    assert len(many) <= len(few) * 1.02


def test_batches_are_mostly_video_and_come_in_few_sizes(config):
    trainer = Trainer(load_config(config, {"dataset.max_seq_len": 1024}))
    batches = list(trainer.batches.between(0, 200))
    assert len({len(batch.features) for batch in batches}) <= 16
    assert sum(batch.lengths.sum() for batch in batches) > 0.8 * sum(len(batch.features) for batch in batches)


def test_weights_stay_as_they_are_from_the_first_bad_loss(config):
    trainer = Trainer(load_config(config))
    stepper, (good, other) = trainer.stepper, trainer.batches.between(0, 2)
    start = stepper.optimizer.weights.clone()
    stepper(good, 1)
    before = stepper.optimizer.weights.clone()
    stepper(other._replace(features=other.features * torch.nan), 2)
    stepper(good, 3)
    assert not torch.equal(start, before) and torch.equal(stepper.optimizer.weights, before)


@pytest.mark.parametrize("kind", ["AdamW", "SGD"])
def test_the_flat_optimiser_equals_torchs(config, kind):
    cfg = load_config(config, {"opt.type": kind, "opt.rate_factors.cls_head": 0.25})
    ours = build_detector(cfg)
    theirs, flat = copy.deepcopy(ours), FlatOptimizer(ours, cfg, torch.float32)
    groups = [
        {"params": [theirs.get_parameter(name) for name in group.names], "weight_decay": decay, "lr": 0.01 * factor}
        for group, decay, factor in zip(
            parameter_groups(theirs, cfg.opt), (0.05, 0, 0.05, 0), (1, 1, 0.25, 0.25), strict=True
        )
    ]
    plain = torch.optim.AdamW(groups, 0.01) if kind == "AdamW" else torch.optim.SGD(groups, 0.01, momentum=0.9)
    flat.learning_rate.fill_(0.01)
    for step in range(4):
        plain.zero_grad()
        for model in (ours, theirs):
            sum(((p * (n + step)).sin() + p.square()).sum() for n, p in enumerate(model.parameters())).backward()
        torch.testing.assert_close(
            flat.step(flat.take_gradient(), torch.zeros(())), torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        )
        plain.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(flat.state_dict()["state"], plain.state_dict()["state"], atol=1e-4, rtol=1e-3)
    plain.load_state_dict(flat.state_dict())
    plain.step()


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_cuda_graphs_train_like_plain_calls(config, compiled):
    weights = []
    for graphs in (False, True):
        settings = {"runtime.cuda_graphs": graphs, "runtime.compile": compiled and graphs, "opt.type": "SGD"}
        settings |= {"devices": "cuda:0", "train_cfg": {"dropout": 0, "droppath": 1e-9, "bma": {"noise": 0}}}
        trainer = Trainer(load_config(config, settings))
        for step, batch in enumerate(trainer.batches.between(0, 12)):
            trainer.stepper(batch, step)
        weights.append(trainer.stepper.optimizer.ema)
    assert trainer.stepper.graphed.graphs
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)


def test_one_compiled_block_serves_every_level_and_size(config, monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))
    cfg = load_config(config)
    stepper = Stepper(build_detector(cfg), cfg, torch.device("cpu"), 1)
    stepper.compile()
    for step, lengths in enumerate([(90, 61), (5, 9), (cfg.model.width, 30)]):
        stepper(example_batch(cfg, stepper.detector.packing, lengths), step)
    assert len(_debug_get_cache_entry_list(TransformerBlock.forward.__code__)) == 1
