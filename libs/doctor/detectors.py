"""Each detector's training and prediction on the device, against plain float32 kernels on the CPU."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..config import Config
from ..datasets.features.rows import wrap_features
from ..engine.inference.predictor import Predictor
from ..engine.runtime import computing_on
from ..engine.training.schedule import learning_rate
from ..engine.training.step import Stepper
from ..modeling.detectors import Detector
from ..modeling.objective import Objective
from .examples import CPU, DETECTORS, compare, plain_kernels, random_batch, random_detector, small_config

_STEPS = 2
_KEEP_ALL = {"test_cfg": {"nms_method": "none", "pre_nms_thresh": 0, "pre_nms_topk": 10**6, "duration_thresh": 0}}


class _Trained(NamedTuple):
    losses: Tensor  # (steps,)
    update: Tensor  # what the steps added to the weights, as one vector


def step(detector: str, device: torch.device) -> str:
    error = _compare_training(small_config(detector, device), device, 1e-3, 0.02)
    return f"the update is off by {error:.0e} from plain kernels and torch.optim on the CPU"


def adamw(device: torch.device) -> str:
    cfg = small_config("actionformer", device, {"opt.type": "AdamW", "opt.learning_rate": 1e-4})
    return f"the update is off by {_compare_training(cfg, device, 1e-3, 0.05):.0e} from torch.optim on the CPU"


def bfloat16(device: torch.device) -> str:
    configs = [small_config(detector, device, {"runtime.precision": "bfloat16"}) for detector in DETECTORS]
    error = max(_compare_training(cfg, device, 0.05, 0.5) for cfg in configs)
    return f"the detectors' updates are off by at most {error:.0e} from float32"


def prediction(detector: str, device: torch.device) -> str:
    """The candidates are compared before NMS, which could turn a rounding error into another choice."""
    cfg, plain_cfg = (small_config(detector, each, _KEEP_ALL) for each in (device, CPU))
    generator, names = np.random.default_rng(0), ["long", "short", "tiny"]
    videos = [wrap_features(generator.standard_normal((n, cfg.input_width), np.float32), cfg) for n in (250, 61, 5)]
    classes = [str(label) for label in range(cfg.dataset.num_classes)]
    together = Predictor(random_detector(cfg), cfg, classes).detect(videos, names)
    plain, errors = Predictor(random_detector(cfg), plain_cfg, classes), []
    for index, (video, name) in enumerate(zip(videos, names, strict=True)):
        with plain_kernels():
            alone = plain.detect([video], [name])
        own = together[together.videos == index]
        for what in ("scores", "bounds"):
            actual, expected = (torch.from_numpy(np.sort(getattr(each, what), axis=0)) for each in (own, alone))
            errors.append(compare(f"the {what} of the {name} video", actual, expected, 2e-3))
    return f"a batch is off by {max(errors):.0e} from single videos on the CPU"


def _compare_training(cfg: Config, device: torch.device, loss_tolerance: float, update_tolerance: float) -> float:
    actual, expected = _train(cfg, device), _train_plainly(cfg)
    compare(f"{cfg.model_name}'s loss", actual.losses, expected.losses, loss_tolerance)
    return compare(f"{cfg.model_name}'s update", actual.update, expected.update, update_tolerance)


def _train(cfg: Config, device: torch.device) -> _Trained:
    """In evaluation mode, because devices draw different random numbers."""
    detector, losses = random_detector(cfg), []
    before = _weights(detector)
    with computing_on(device, cfg):
        stepper = Stepper(detector, cfg, device, steps_per_epoch=1)
        stepper.objective.eval()
        for number in range(_STEPS):
            values = stepper(random_batch(cfg, detector.packing, number, stepper.dtype).to(device), number)
            losses.append(values[stepper.names.index("final_loss")])
    exact = stepper.optimizer.model_state(stepper.optimizer.weights)
    after = torch.cat([exact[name].cpu().flatten() for name, _ in detector.named_parameters()])
    return _Trained(torch.stack(losses), after - before)


def _train_plainly(cfg: Config) -> _Trained:
    detector, losses = random_detector(cfg), []
    objective, before = Objective(detector, cfg).eval(), _weights(detector)
    optimizer = getattr(torch.optim, cfg.opt.type)(detector.parameters(), weight_decay=0)
    for number in range(_STEPS):
        optimizer.param_groups[0].update(lr=learning_rate(cfg.opt, number, 1), momentum=cfg.opt.momentum)
        optimizer.zero_grad()
        with plain_kernels():
            losses.append(objective(random_batch(cfg, detector.packing, number))["final_loss"])
            losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), cfg.train_cfg.clip_grad_l2norm)
        optimizer.step()
    return _Trained(torch.stack(losses), _weights(detector) - before)


def _weights(detector: Detector[object]) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in detector.parameters()])
