"""The training loop."""

import logging
import math
import shlex
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ...config import Config
from ...datasets import VideoDataset
from ...datasets.batching import TrainingBatches, steps_per_epoch
from ...errors import TadkitError, first_few
from ...modeling.detectors import build_detector
from ...ops.distributed import rank, sum_over_processes, world_size
from ..checkpoints import Checkpoint, Progress, checkpoint_name, load_checkpoint
from ..checks import check_dataset
from ..processes import Interrupted, caught_signals, on_all_devices, on_first_process
from ..runtime import compiler_works, explained_memory_errors, own_device
from ..scoring import Validator, warn_if_unscorable
from .fine_tuning import start_from
from .inputs import choose_scaling, lineage_of
from .logs import TrainingLog
from .resuming import check_unchanged, restore, resume_point
from .run import RunWriter, choose_folder, open_run
from .schedule import learning_rate, scheduler_state
from .step import Stepper

_log = logging.getLogger(__name__)
_COMPILE_FROM_STEPS = 10_000  # a shorter run is over before compiling has paid for itself
_GPU_STEPS_PER_READ = 50  # reading the losses waits for the GPU, so it is done for many steps at once
_GRADIENT_RATIOS = 10  # times in a run that BMA's gradient is compared with the detection loss's


@dataclass(frozen=True)
class _Options:
    name: str
    output: str | None
    resume: Path | None
    print_freq: int
    ckpt_freq: int | None


def train(
    cfg: Config,
    name: str = "run",
    *,
    output: str | None = None,
    resume: str | Path | None = None,
    print_freq: int = 10,
    ckpt_freq: int | None = None,
) -> Path:
    """Train on all of `cfg.devices`, and give the run's folder: `<output_folder>/<name>_<output, or the time>`.

    `resume` is a checkpoint or a run's folder. Losses are logged every `print_freq` steps. A checkpoint is saved at the
    end and every `ckpt_freq` epochs: by default 5, or a tenth of the run if that is more; 0 for never.
    """
    return on_all_devices(_train, cfg, _Options(name, output, Path(resume) if resume else None, print_freq, ckpt_freq))


def _train(cfg: Config, options: _Options) -> Path:
    with explained_memory_errors(
        "Lower loader.batch_size or dataset.max_seq_len, or set runtime.cache_features=false."
    ):
        checkpoint = resume_point(options.resume)
        trainer = Trainer(cfg, checkpoint)
        if checkpoint is not None and trainer.step >= trainer.steps:
            _log.warning("%s has already had all %d epochs of the config.", checkpoint.path, cfg.opt.total_epochs)
            return checkpoint.path.parent
        folder = on_first_process(lambda: choose_folder(cfg, options.name, options.output, options.resume))
        if checkpoint is not None:
            check_unchanged(checkpoint, trainer.cfg, trainer.lineage, in_place=folder == checkpoint.path.parent)
            _log.info("Resuming %s at step %d", checkpoint.path, trainer.step)
        trainer.fit(folder, options.print_freq, options.ckpt_freq)
    return folder


class Trainer:
    def __init__(self, cfg: Config, checkpoint: Checkpoint | None = None) -> None:
        self.device = own_device(cfg)
        self.dataset = VideoDataset(cfg, cfg.train_split, training=True)
        check_dataset(self.dataset)
        settings = cfg.train_cfg.model_copy(update={"head_empty_cls": self.dataset.empty_classes})
        self.cfg = cfg = cfg.model_copy(update={"train_cfg": settings})
        parent = load_checkpoint(settings.init_from) if settings.init_from and checkpoint is None else None
        self.scaling = checkpoint.scaling if checkpoint else choose_scaling(self.dataset, parent)
        self.lineage = lineage_of(self.dataset, checkpoint or parent)
        self.validator = Validator(cfg, self.dataset.classes) if settings.val_every else None
        if self.validator is None:
            warn_if_unscorable(cfg)
        else:
            self.validator.predictor.scaling = self.scaling
        self.steps_per_epoch = steps_per_epoch(self.dataset, cfg)
        self.steps = cfg.opt.total_epochs * self.steps_per_epoch
        self.step = 0  # steps taken
        self.threshold: float | None = None

        torch.manual_seed(cfg.init_rand_seed)
        detector = build_detector(cfg)
        if parent is not None:
            start_from(detector, cfg, self.dataset.classes, parent)
        self.stepper = Stepper(detector, cfg, self.device, self.steps_per_epoch)
        if checkpoint is not None:
            self.step, self.threshold = restore(self.stepper, checkpoint, self.dataset.classes), checkpoint.threshold

        on_gpu, runtime = self.device.type == "cuda", cfg.runtime
        self.batches = TrainingBatches(
            self.dataset, cfg, detector.packing, self.device, self.stepper.dtype, self.scaling
        )
        pays = on_gpu and self.steps - self.step >= _COMPILE_FROM_STEPS
        if (pays if runtime.compile == "auto" else runtime.compile) and compiler_works(self.device):
            self.stepper.compile()
        if on_gpu and runtime.cuda_graphs and world_size() == 1:
            self.stepper.capture(self.batches.max_slots)

    def fit(self, folder: Path, print_freq: int = 10, ckpt_freq: int | None = None) -> None:
        cfg, epochs = self.cfg, self.cfg.opt.total_epochs
        ckpt_freq = max(5, math.ceil(epochs / 10)) if ckpt_freq is None else ckpt_freq
        ratio_freq = print_freq * math.ceil(self.steps / print_freq / _GRADIENT_RATIOS)
        read_freq = _GPU_STEPS_PER_READ if self.device.type == "cuda" else 1
        precision = str(self.stepper.dtype).removeprefix("torch.")
        _log.info(
            "Training on %d videos for %d steps (%s, %s) in %s",
            len(self.dataset),
            self.steps,
            self.device,
            precision,
            folder,
        )

        with ExitStack() as stack:
            signals = stack.enter_context(caught_signals())
            writer = history = None
            if rank() == 0:
                writer = stack.enter_context(open_run(folder, cfg))
                history = stack.enter_context(closing(TrainingLog(folder, self.step, self.steps)))
            unread: list[Tensor] = []
            ratios: dict[int, Tensor] = {}
            for batch in stack.enter_context(closing(self.batches.between(self.step, self.steps))):
                unread.append(self.stepper(batch, self.step))
                self.step += 1
                if cfg.train_cfg.bma.active and self.step % ratio_freq == 0:
                    ratios[self.step] = self.stepper.bma_gradient_ratio(batch)
                    torch.cuda.empty_cache()  # that pass ran outside the graphs, in memory of its own

                epoch, extra = divmod(self.step, self.steps_per_epoch)
                save, validate = (
                    self.step == self.steps or (freq > 0 and not extra and epoch % freq == 0)
                    for freq in (ckpt_freq, cfg.train_cfg.val_every)
                )
                if not (save or validate or len(unread) >= read_freq):
                    continue
                self._read_losses(unread, ratios, history, print_freq)
                stop = (
                    bool(sum_over_processes(torch.tensor(len(signals), device=self.device))) and self.step < self.steps
                )
                try:
                    if validate and self.validator is not None:
                        score, self.threshold = self.validator(self.stepper.optimizer.views(self.stepper.optimizer.ema))
                        if history:
                            history.record_validation(self.step, epoch, score)
                finally:
                    if writer and history:
                        self._save(writer, history) if save or stop else writer.check()
                if stop:
                    break
        sum_over_processes(
            torch.zeros((), device=self.device)
        ).item()  # no process leaves while the first is still saving
        if self.step < self.steps:
            command = shlex.join(["tadkit", "train", str(folder / "config.yaml"), "--resume", str(folder)])
            raise Interrupted(f"stopped and saved at step {self.step}. To continue: {command}")

    def _read_losses(
        self, unread: list[Tensor], ratios: dict[int, Tensor], history: TrainingLog | None, freq: int
    ) -> None:
        for step, row in enumerate(torch.stack(unread).tolist(), self.step - len(unread) + 1):
            values = dict(zip(self.stepper.names, row, strict=True))
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                if history:
                    history.save()
                videos = first_few([self.dataset.ids[clip.video] for clip in self.batches.clips(step - 1)], 16)
                raise TadkitError(
                    f"step {step}: not finite: {', '.join(broken)}; on the videos {videos}. No bad weights were "
                    "saved. Check those videos' features, or lower opt.learning_rate."
                )
            if history and (step % freq == 0 or step == self.steps):
                values["learning_rate"] = learning_rate(self.cfg.opt, step - 1, self.steps_per_epoch)
                if step in ratios and math.isfinite(ratio := ratios.pop(step).item()):
                    values["bma_gradient_ratio"] = ratio
                history.record_step(step, math.ceil(step / self.steps_per_epoch), values)
        if history:
            history.bar.update(len(unread))
        unread.clear()

    def _save(self, writer: RunWriter, history: TrainingLog) -> None:
        optimizer, (epoch, extra) = self.stepper.optimizer, divmod(self.step, self.steps_per_epoch)
        progress = Progress(
            epoch=epoch,
            extra_steps=extra,
            optimizer=optimizer.state_dict(),
            scheduler=scheduler_state(self.cfg.opt, self.step, self.steps_per_epoch),
            loss_state={name: value.to("cpu", copy=True) for name, value in self.stepper.loss_state().items()},
        )
        checkpoint = Checkpoint(
            path=writer.folder / checkpoint_name(epoch, extra),
            trained_weights=optimizer.snapshot(optimizer.weights),
            ema_weights=optimizer.snapshot(optimizer.ema),
            progress=progress,
            config=self.cfg,
            classes=self.dataset.classes,
            threshold=self.threshold,
            scaling=self.scaling,
            lineage=self.lineage,
        )
        history.save()  # first, so that no checkpoint is ahead of it
        writer.save(checkpoint)
