"""What every detector promises the trainer and the predictor."""

import numpy as np
import pytest
import torch
from clips import pack
from tiny import CLASSES, DETECTORS, WIDTH, WINDOW, tiny_config, write_tiny_data
from torch.utils._python_dispatch import TorchDispatchMode

from tadkit import testing
from tadkit.datasets import wrap_features
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.inference.predictor import Predictor
from tadkit.engine.scoring import evaluate_run
from tadkit.engine.training.trainer import Trainer, train
from tadkit.errors import TadkitError
from tadkit.modeling.detectors import build_detector
from tadkit.modeling.objective import Objective
from tadkit.ops import distributed

BMA = {"train_cfg.bma.enabled": True}
SHORT = {"opt.epochs": 1, "opt.warmup_epochs": 1}
# The first clip has a short action, a long one and background: what AFSD's contrastive loss needs.
SEGMENTS = [([[3.2, 9.1], [20.4, 47.3]], [0, 2]), ([[5.3, 18.6]], [1]), ([[1.2, 30.5]], [0])]


@pytest.fixture(params=DETECTORS)
def name(request):
    return request.param


@pytest.fixture
def data(tmp_path):
    write_tiny_data(tmp_path)
    return tmp_path


def arrays(*lengths):
    return [np.random.default_rng(length).standard_normal((length, WIDTH), np.float32) for length in lengths]


def built(cfg, dtype=torch.float32):
    """With disturbed weights: biases that are still 0 and branches that are still off would hide leaks."""
    torch.manual_seed(0)
    detector = build_detector(cfg)
    for parameter in detector.parameters():
        parameter.data = (parameter.data + 0.1 * torch.randn_like(parameter)).to(dtype)
    return detector


def step(cfg, lengths=(61, 23, 40), segments=SEGMENTS, dtype=torch.float32, **options):
    """The loss terms and the flat gradient."""
    detector = built(cfg, dtype)
    terms = Objective(detector, cfg)(pack(cfg, detector, arrays(*lengths), segments, dtype, **options))
    terms["final_loss"].backward()
    return terms, torch.cat([parameter.grad.flatten().float() for parameter in detector.parameters()])


def test_overfits_a_tiny_set(name, data):
    cfg = tiny_config(name, data, {"val_split": "training", **BMA})
    assert evaluate_run(cfg, train(cfg, ckpt_freq=0)).average_mAP > 0.9


def test_the_loss_does_not_depend_on_padding_or_order(name):
    cfg = tiny_config(name, overrides={"train_cfg.droppath": 0, **BMA})
    padded = step(cfg, (40, 23, 61), SEGMENTS[::-1], quantum=256, span=128)
    torch.testing.assert_close(padded, step(cfg), atol=1e-4, rtol=1e-3)


def test_the_shares_of_two_processes_add_up_to_the_whole_batch(name, monkeypatch):
    cfg = tiny_config(name, overrides={"train_cfg.droppath": 0, **BMA})
    whole, gradient = step(cfg)
    shares, sent = [((23, 40), SEGMENTS[1:]), ((61,), SEGMENTS[:1])], [[], []]
    monkeypatch.setattr(distributed, "world_size", lambda: 2)
    monkeypatch.setattr("tadkit.modeling.objective.world_size", lambda: 2)
    monkeypatch.setattr("tadkit.modeling.bma_term.world_size", lambda: 2)
    # The processes take turns: first to say what they would send, then with what the other one sent.
    for share, own in zip(shares, sent, strict=True):
        monkeypatch.setattr(distributed.dist, "all_reduce", own.append)
        step(cfg, *share)
    results = []
    for share, other in zip(shares, sent[::-1], strict=True):
        monkeypatch.setattr(distributed.dist, "all_reduce", lambda x, other=other: x.add_(other.pop(0)))
        results.append(step(cfg, *share))
    for term in whole.keys() - {"bma_marginal_error"}:
        torch.testing.assert_close(results[0][0][term] + results[1][0][term], whole[term], atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(results[0][1] + results[1][1], gradient, atol=1e-4, rtol=1e-3)


def test_a_checkpoint_round_trips(name, data):
    trainer = Trainer(tiny_config(name, data, SHORT))
    trainer.fit(data / "run")
    cfg, optimizer, checkpoint = trainer.cfg, trainer.stepper.optimizer, load_checkpoint(data / "run")
    detector = build_detector(cfg)
    detector.load_state_dict(optimizer.model_state(optimizer.ema))
    videos = [wrap_features(array, cfg, fps=30) for array in arrays(50, 3 * WINDOW)]
    before, after = (
        predictor.detect(videos, ["short", "long"])
        for predictor in (Predictor(detector, cfg, checkpoint.classes), Predictor.load(checkpoint, cfg, ()))
    )
    assert set(before.videos) == {0, 1}
    for column in ("videos", "bounds", "scores", "labels"):
        np.testing.assert_array_equal(getattr(after, column), getattr(before, column))


def test_a_resumed_run_ends_with_the_same_bits(name, data):
    cfg = tiny_config(name, data, SHORT)
    whole = train(cfg, ckpt_freq=1)
    resumed = Trainer(cfg, load_checkpoint(whole, 1))
    resumed.fit(data / "resumed")
    torch.testing.assert_close(
        load_checkpoint(data / "resumed").weights(), load_checkpoint(whole).weights(), atol=0, rtol=0
    )


def test_bma_changes_the_gradients_and_nothing_else(name):
    plain, gradient = step(tiny_config(name))
    costs = set()
    for source in ["pyramid", "finest"] + ["confidence"] * (name == "AFSD"):
        terms, changed = step(tiny_config(name, overrides={"train_cfg.bma.source": source, **BMA}))
        assert terms["detection_loss"] == plain["final_loss"]  # with the same dropout, too
        assert (changed - gradient).norm() > 1e-5 * gradient.norm()
        costs.add(terms["bma_loss"].item())
    assert len(costs) == 2 + (name == "AFSD")


def test_only_afsd_has_confidences():
    for name in set(DETECTORS) - {"AFSD"}:
        with pytest.raises(TadkitError, match=f"{name} has no start and end confidences"):
            tiny_config(name, overrides={"train_cfg.bma.source": "confidence"})


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function, [arg.shape for arg in args if isinstance(arg, torch.Tensor)]))
        return function(*args, **kwargs or {})


def test_inference_is_the_same_with_bma(name):
    seen = []
    for overrides in ({}, BMA):
        cfg = tiny_config(name, overrides=overrides)
        detector = built(cfg).eval()
        batch = pack(cfg, detector, arrays(50, 20))
        with torch.no_grad(), Recorder() as recorder:
            detector.decode(detector(batch))
        seen.append((Objective(detector, cfg).state_dict(), recorder.calls))
    torch.testing.assert_close(seen[0][0], seen[1][0], atol=0, rtol=0)
    assert seen[0][1] == seen[1][1] != []


def test_inactive_bma_trains_like_the_baseline(name, data):
    def trained(overrides):
        trainer = Trainer(tiny_config(name, data, SHORT | overrides))
        for number, batch in enumerate(trainer.batches.between(0, 3)):
            trainer.stepper(batch, number)
        return trainer.stepper.optimizer.weights

    baseline = trained({})
    assert torch.equal(trained({"train_cfg.bma.weight": 0, **BMA}), baseline)
    assert torch.equal(trained({"train_cfg.bma.weight": 1, "train_cfg.bma.noise": 0.1}), baseline)
    assert not torch.equal(trained(BMA), baseline)


def test_a_step_needs_no_values_on_the_host(name):
    cfg = tiny_config(name)
    detector = build_detector(cfg).to("meta")
    batch = pack(cfg, detector, arrays(61, 23, 40), SEGMENTS).to(torch.device("meta"))
    outputs = detector(batch)
    detector.loss(outputs, batch)["final_loss"].backward()
    assert all(parameter.grad is not None for parameter in detector.parameters())
    assert detector.evidence(outputs, None).mask.shape == (3, batch.span)
    assert detector.decode(outputs).scores.shape[1] == CLASSES


def test_a_step_traces_as_one_graph(name):
    cfg = tiny_config(name)
    detector = built(cfg)
    objective = torch.compile(Objective(detector, cfg), fullgraph=True, backend="eager", dynamic=False)
    terms = objective(pack(cfg, detector, arrays(61, 23, 40), SEGMENTS))
    terms["final_loss"].backward()
    gradient = torch.cat([parameter.grad.flatten() for parameter in detector.parameters()])
    torch.testing.assert_close((terms, gradient), step(cfg))


@pytest.mark.parametrize(
    ("lengths", "segments"),
    [
        ((30, 9), [([], []), ([], [])]),
        ((1,), [([[-0.4, 0.4]], [1])]),
        ((1, 20), [([], []), ([[-30, -2], [-5, 70], [8, 8], [25, 40]], [0, 1, 2, 0])]),
    ],
    ids=["no action", "one step", "odd segments"],
)
def test_extreme_clips_give_finite_gradients(name, lengths, segments):
    terms, gradient = step(tiny_config(name, overrides=BMA), lengths, segments)
    assert torch.stack(list(terms.values())).isfinite().all()
    assert gradient.isfinite().all() and gradient.any()


def test_features_that_overflow_give_a_loss_that_the_trainer_can_report(name):
    cfg = tiny_config(name)
    detector = built(cfg)
    batch = pack(cfg, detector, arrays(61, 23, 40), SEGMENTS)
    batch.features[5] = torch.inf
    assert not Objective(detector, cfg)(batch)["final_loss"].isfinite()


@pytest.mark.parametrize("check", testing.CHECKS)
def test_the_public_contract(name, check):
    check(tiny_config(name, overrides=BMA))
