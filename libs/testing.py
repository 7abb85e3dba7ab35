"""The contract that every detector keeps with the trainer and the predictor, as checks for your own.

    @pytest.mark.parametrize("check", tadkit.testing.CHECKS)
    def test_my_detector(check):
        check(tadkit.load_config("demo", {"model_name": "Mine"}))

Each check takes a config, needs no data, and raises AssertionError. A small config keeps them quick.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .config import Config, with_overrides
from .datasets.batching import example_batch
from .engine.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from .engine.inference.predictor import Predictor
from .engine.precision import cast_parameters
from .engine.training.optimizer import snapshot
from .engine.training.step import Stepper, flat_gradient
from .modeling.detectors import Candidates, Detector, build_detector
from .modeling.objective import Objective
from .ops.packing import Batch

_CPU = torch.device("cpu")


def check_candidates(cfg: Config) -> None:
    """`decode` gives float32 scores from 0 to 1 for every class, which are 0 outside the clips."""
    detector = _built(cfg).eval()
    batch = example_batch(cfg, detector.packing)
    candidates = _decode(detector, batch)
    count = len(candidates.clip)
    assert candidates.bounds.shape == (count, 2), "bounds must be (points, 2)"
    assert candidates.scores.shape == (count, cfg.dataset.num_classes), "scores must be (points, classes)"
    assert candidates.bounds.dtype == candidates.scores.dtype == torch.float32, "bounds and scores must be float32"
    assert ((candidates.scores >= 0) & (candidates.scores <= 1)).all(), "scores must lie from 0 to 1"
    outside = candidates.position >= batch.lengths[candidates.clip]
    assert not candidates.scores[outside].any(), "scores must be 0 at points outside the clips"


def check_clips_are_independent(cfg: Config) -> None:
    """In prediction, a clip's result depends neither on the other clips nor on the padding."""
    detector, lengths = _built(cfg).eval(), (37, 1, 64, 96, 6)
    together = example_batch(cfg, detector.packing, lengths, quantum=512)
    for n, length in enumerate(lengths):
        alone = example_batch(cfg, detector.packing, [length])
        torch.testing.assert_close(
            _of_clip(detector, together, n),
            _of_clip(detector, alone, 0),
            atol=1e-4,
            rtol=1e-4,
            msg=lambda text: f"a clip's result depends on its batch. Is padding masked in every layer?\n{text}",
        )


def check_extreme_clips(cfg: Config) -> None:
    """Clips without an action, and clips of one step, give finite losses and gradients."""
    for lengths, labelled in (((30, 9), False), ((1, 1), True), ((1, 20), True)):
        terms, gradient = _loss_and_gradient(cfg, lengths, labelled=labelled)
        assert torch.stack(list(terms.values())).isfinite().all(), f"a loss is not finite on clips of {lengths} steps"
        assert gradient.isfinite().all(), f"the gradient is not finite on clips of {lengths} steps"


def check_learning(cfg: Config) -> None:
    """Forty steps on one batch lower its loss."""
    stepper = _stepper(cfg)
    batch = example_batch(cfg, stepper.detector.packing)
    losses = [float(stepper(batch, step)[stepper.names.index("final_loss")]) for step in range(40)]
    assert min(losses[-5:]) < 0.9 * max(losses[:20]), f"the loss went from {losses[0]:.3g} to {losses[-1]:.3g}"


def check_checkpoint(cfg: Config) -> None:
    """A checkpoint gives the outputs of the model that was saved: all its state is in parameters and buffers."""
    stepper = _stepper(cfg)
    cfg, batch = stepper.cfg, example_batch(cfg, stepper.detector.packing)
    for step in range(3):
        stepper(batch, step)
    weights = snapshot(stepper.optimizer.model_state(stepper.optimizer.weights))
    classes = tuple(map(str, range(cfg.dataset.num_classes)))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.pth.tar")
        save_checkpoint(Checkpoint(path, weights, weights, config=cfg, classes=classes))
        loaded = Predictor.load(load_checkpoint(path), cfg, classes).detector
    torch.testing.assert_close(_decode(loaded, batch), _decode(stepper.detector.eval(), batch))


def check_static_step(cfg: Config) -> None:
    """For the fast path: a step neither waits for the device nor has shapes that depend on values."""
    stepper = _stepper(cfg)
    obstacles = stepper.capture_obstacles(example_batch(cfg, stepper.detector.packing))
    assert not obstacles, f"these operators keep it from CUDA graphs: {', '.join(obstacles)}"


def check_bfloat16(cfg: Config) -> None:
    """For the fast path: in bfloat16 the losses are float32, and they and the gradient are close to the exact ones."""
    (terms, gradient), (exact, exact_gradient) = (
        _loss_and_gradient(cfg, dtype=each) for each in (torch.bfloat16, torch.float32)
    )
    torch.testing.assert_close(terms, exact, atol=0.02, rtol=0.05)
    assert torch.cosine_similarity(gradient, exact_gradient, dim=0) > 0.9, "the gradient points elsewhere in bfloat16"


REQUIRED: list[Callable[[Config], None]] = [
    check_candidates,
    check_clips_are_independent,
    check_extreme_clips,
    check_learning,
    check_checkpoint,
]
FAST_PATH: list[Callable[[Config], None]] = [check_static_step, check_bfloat16]
CHECKS = REQUIRED + FAST_PATH


def _built(cfg: Config) -> Detector[Any]:
    """With disturbed weights: biases that are still 0 and branches that are still off would hide leaks."""
    torch.manual_seed(0)
    detector = build_detector(cfg)
    for parameter in detector.parameters():
        if parameter.is_floating_point():
            parameter.data += 0.05 * torch.randn_like(parameter)
    return detector


def _stepper(cfg: Config) -> Stepper:
    settings = {
        "devices": "cpu",
        "runtime.precision": "float32",
        "loader.micro_batches": 1,
        "opt": {"type": "AdamW", "learning_rate": 0.003, "warmup": False, "epochs": 100, "schedule_type": "cosine"},
        "train_cfg.init_loss_norm": 10,
    }
    torch.manual_seed(0)
    cfg = with_overrides(cfg, settings, "the config")
    return Stepper(build_detector(cfg), cfg, _CPU, steps_per_epoch=1)


@torch.no_grad()
def _decode(detector: Detector[Any], batch: Batch) -> Candidates:
    return detector.decode(detector(batch))


def _of_clip(detector: Detector[Any], batch: Batch, clip: int) -> tuple[Tensor, Tensor]:
    candidates = _decode(detector, batch)
    inside = (candidates.clip == clip) & (candidates.position < batch.lengths[clip])
    return candidates.bounds[inside], candidates.scores[inside]


def _loss_and_gradient(
    cfg: Config, lengths: Sequence[int] = (61, 23, 40), *, dtype: torch.dtype = torch.float32, labelled: bool = True
) -> tuple[dict[str, Tensor], Tensor]:
    """In evaluation mode, so that no dropout or noise differs between two calls."""
    objective = Objective(_built(cfg), cfg).eval()
    cast_parameters(objective, dtype)
    terms = objective(example_batch(cfg, objective.detector.packing, lengths, dtype=dtype, labelled=labelled))
    return terms, flat_gradient(
        terms["final_loss"], [each for each in objective.parameters() if each.requires_grad]
    ).float()
