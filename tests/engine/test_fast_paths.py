"""Graphs and compiling give the weights of plain steps, and training goes on when either fails."""

import gc

import pytest
import torch
from recorded_graphs import RecordedGraph, use_recorded_graphs
from tiny import DETECTORS, tiny_config, write_tiny_data
from torch import nn

import tadkit
from tadkit.datasets.batching import example_batch
from tadkit.engine.training.cuda_graphs import GraphedStep
from tadkit.engine.training.trainer import Trainer
from tadkit.modeling.detectors import build_detector

STEPS = 12
RANDOM = {"train_cfg.bma.enabled": True, "train_cfg.bma.noise": 0.01, "train_cfg.feature_noise": 0.5}
ONE_SIZE = {"dataset.max_seq_len": 32, "dataset.crop_ratio": None}


@tadkit.register_loss("reads_a_value")
class ReadsAValue(nn.Module):
    def __init__(self, cfg):
        super().__init__()

    def forward(self, detector, outputs, batch):
        return outputs.logits.sigmoid().mean() * batch.lengths.max().item() / 100


@tadkit.register_loss("python_factor")
class PythonFactor(nn.Module):
    """A graph keeps the factor that it was captured with."""

    factor = 1.0

    def __init__(self, cfg):
        super().__init__()

    def forward(self, detector, outputs, batch):
        return outputs.logits.sigmoid().mean() * self.factor


@pytest.fixture
def trainer_of(monkeypatch, tmp_path):
    use_recorded_graphs(monkeypatch)
    write_tiny_data(tmp_path)

    def build(settings, name="LocPointTransformer"):
        trainer = Trainer(tiny_config(name, tmp_path, {"train_cfg.dropout": 0.1} | settings))
        trainer.batches.segments = 32  # room for those of any batch, as on a GPU
        return trainer

    yield build
    torch.compiler.reset()


def graphed(trainer, example=None):
    trainer.stepper.capture(trainer.batches.max_slots, example)
    return trainer


def outcome(trainer, steps=STEPS):
    values, stepper = [], trainer.stepper
    for taken in trainer.take_steps(steps, ratio_freq=5):
        values.append(taken.values)
        PythonFactor.factor = 50.0 * taken.step
    PythonFactor.factor = 1.0
    return values, stepper.optimizer.changing_tensors(), stepper.loss_state()


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_trusted_replays(trainer):
    steps = trainer.stepper.graphed
    assert steps.failure is None and max(graph.replays for graph, _ in steps.graphs.values()) > 2


def assert_one_notice(caplog, words):
    notices = [message for message in caplog.messages if "without" in message]
    assert len(notices) == 1 and words in notices[0], notices


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {"runtime.precision": "bfloat16"}) for name in DETECTORS]
    + [
        ("LocPointTransformer", {"model.n_mha_win_size": -1, "model.use_abs_pe": True, "opt.type": "SGD"}),
        ("LocPointTransformer", {"model.use_rel_pe": True, "train_cfg.bma.loss": "exact", "train_cfg.bma.power": 2}),
        ("LocPointTransformer", {"loader.micro_batches": 2}),
    ],
)
def test_replays_equal_plain_steps(trainer_of, name, settings):
    trainer = graphed(trainer_of(RANDOM | settings, name))
    assert_same(outcome(trainer), outcome(trainer_of(RANDOM | settings, name)))
    assert_trusted_replays(trainer)
    assert len(trainer.stepper.graphed.graphs) > 1


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(
    ("loss", "notice"), [("reads_a_value", "capturing one failed (_local_scalar"), ("python_factor", "replay differed")]
)
def test_a_failed_capture_or_a_wrong_replay_leaves_a_plain_run(trainer_of, caplog, loss, notice, parts):
    settings = ONE_SIZE | {f"train_cfg.{loss}.weight": 1, "loader.micro_batches": parts}
    assert_same(outcome(graphed(trainer_of(settings)), 6), outcome(trainer_of(settings), 6))
    assert_one_notice(caplog, notice)


def test_a_plugin_that_reads_a_value_is_not_captured(trainer_of, caplog):
    settings = {"train_cfg.reads_a_value.weight": 1}
    trainer = trainer_of(settings)
    graphed(trainer, example_batch(trainer.cfg, trainer.stepper.detector.packing))
    assert trainer.stepper.graphed is None
    assert_same(outcome(trainer, 3), outcome(trainer_of(settings), 3))
    assert_one_notice(caplog, "(item)")


@pytest.fixture
def counting(monkeypatch):
    """A step that adds its number of segments to a total, and `GraphedStep` for it."""
    use_recorded_graphs(monkeypatch)
    cfg, total = tiny_config("FCOS"), torch.zeros(())
    packing = build_detector(cfg).packing

    def step(batch):
        total.add_((batch.labels >= 0).sum())
        return torch.ones(1)

    return GraphedStep(1024, [total], torch.default_generator), step, total, example_batch(cfg, packing)


def test_a_replay_that_spoils_only_the_state_is_noticed(counting, monkeypatch, caplog):
    steps, step, total, batch = counting
    monkeypatch.setattr(RecordedGraph, "replay", lambda _: total.fill_(torch.nan))
    for _ in range(5):
        steps(step, batch)
    assert total == 30
    assert_one_notice(caplog, "replay differed")


def test_graphs_make_way_when_memory_runs_out(counting, caplog):
    steps, step, total, batch = counting

    def hungry(batch):
        result = step(batch)
        if steps.graphs:
            raise torch.OutOfMemoryError
        return result

    for _ in range(5):
        steps(hungry, batch)
    assert total == 30
    assert_one_notice(caplog, "memory")


def test_a_batch_of_another_shape_is_not_broadcast(counting):
    steps, step, total, batch = counting
    for _ in range(5):
        steps(step, batch)
    steps(step, batch._replace(labels=batch.labels[:, :1], segments=batch.segments[:, :1]))
    assert total == 33 and steps.failure is None


def compile_with(monkeypatch, backend):
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda *args, **options: real(*args, **options | {"backend": backend}))


def test_a_compiler_that_fails_leaves_a_plain_run(trainer_of, monkeypatch, caplog):
    def broken(graph, inputs, **_):
        raise RuntimeError("error: no such instruction")

    compile_with(monkeypatch, broken)
    trainer = graphed(trainer_of(ONE_SIZE))
    trainer.stepper.compile()
    assert_same(outcome(trainer, 6), outcome(trainer_of(ONE_SIZE), 6))
    assert_trusted_replays(trainer)
    assert_one_notice(caplog, "no such instruction")


def test_masked_attention_is_compiled_and_captured_together(trainer_of, monkeypatch):
    """As in anet_i3d. The traced graphs run as they are, because a recording cannot see into generated kernels."""
    settings = {
        "dataset_name": "anet",
        "dataset.force_upsampling": True,
        "model.backbone_arch": [1, 0, 1],
        "model.regression_range": [[0, 6], [6, 10000]],
        "model.n_mha_win_size": -1,
        "model.use_abs_pe": True,
        "train_cfg.label_smoothing": 0.1,
        "opt.type": "SGD",
    }
    compile_with(monkeypatch, "aot_eager")
    torch._dynamo.utils.counters.clear()
    trainer = graphed(trainer_of(settings))
    trainer.stepper.compile()
    torch.testing.assert_close(outcome(trainer, 6), outcome(trainer_of(settings), 6))
    assert_trusted_replays(trainer)
    assert trainer.stepper.compiled and torch._dynamo.utils.counters["stats"]["unique_graphs"]


@pytest.mark.parametrize("name", DETECTORS)
def test_a_pass_leaves_no_autograd_node_behind(trainer_of, request, name):
    """Such a node remembers its stream, and would draw that into a later capture."""
    trainer = trainer_of(RANDOM, name)
    stepper, batch = trainer.stepper, next(trainer.batches.between(0, 1))

    def accumulators():
        return [torch.autograd.graph.get_gradient_edge(each).node for each in stepper.detector.parameters()]

    gc.disable()
    request.addfinalizer(gc.enable)
    for work in (lambda: stepper(batch, 0), lambda: stepper.gradient_ratios(batch)):
        nodes = accumulators()
        for index in range(len(nodes)):
            nodes[index].metadata["earlier"] = True
        work()
        del nodes
        assert not any("earlier" in node.metadata for node in accumulators())
