"""The training loop."""

import logging
import math
import shlex
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ...config import Config, with_overrides
from ...datasets import VideoDataset
from ...datasets.batching import TrainingBatches, example_batch, steps_per_epoch
from ...errors import TadkitError, first_few
from ...modeling.detectors import build_detector
from ...ops.distributed import copy_from_first_process, rank, sum_over_processes, world_size
from ...plugins import how_to_load
from ...video.tuning import TunedWeights
from ..calibration import calibrate_on_training
from ..checkpoints import Checkpoint, Progress, checkpoint_name, detector_weights, extractor_weights, load_checkpoint
from ..checks import check_dataset
from ..inference.tuned_rows import TunedRows
from ..processes import Interrupted, caught_signals, on_all_devices, on_first_process
from ..runtime import compiler_works, computing_on, explained_memory_errors, own_device
from ..scoring import Validator, warn_if_unscorable
from .fine_tuning import start_from
from .frames import FrameBatches, trainable_extractor
from .inputs import choose_scaling, lineage_of, longest_actions
from .listeners import Listener, RunStart, StepReport, ValidationReport
from .logs import ProgressBar, TensorBoardLog, TrainingLog
from .optimizer import snapshot
from .resuming import check_unchanged, restore, resume_point
from .run import RunWriter, choose_folder, open_run
from .schedule import learning_rate, scheduler_state
from .step import Stepper

_log = logging.getLogger(__name__)
_COMPILE_FROM_STEPS = 10_000  # a shorter run is over before compiling has paid for itself
_GPU_STEPS_PER_READ = 50  # reading the losses waits for the GPU, so it is done for many steps at once
_GRADIENT_RATIOS = 10  # times in a run that an extra loss's gradient is compared with the detection loss's


@dataclass(frozen=True)
class _Options:
    name: str
    output: str | None
    resume: Path | None
    print_freq: int
    ckpt_freq: int | None
    listeners: Sequence[Listener]
    scaling_split: Sequence[str] | None


class _StepValues(NamedTuple):
    """Still on the device."""

    step: int
    values: Tensor  # named by `Stepper.names`
    gradient_ratios: dict[str, Tensor]


def train(
    cfg: Config,
    name: str = "run",
    *,
    output: str | None = None,
    resume: str | Path | None = None,
    print_freq: int = 10,
    ckpt_freq: int | None = None,
    listeners: Sequence[Listener] = (),
    scaling_split: Sequence[str] | None = None,
) -> Path:
    """Train on all of `cfg.devices`, and give the run's folder: `<output_folder>/<name>_<output, or the time>`.

    `resume` is a checkpoint or a run's folder. Losses are logged every `print_freq` steps. A checkpoint is saved at the
    end and every `ckpt_freq` epochs: by default 5, or a tenth of the run if that is more; 0 for never.
    `scaling_split` names the subsets on which the channels' scale is measured, if not those of `train_split`.
    """
    resume = Path(resume) if resume else None
    options = _Options(name, output, resume, print_freq, ckpt_freq, tuple(listeners), scaling_split)
    return on_all_devices(_train, cfg, options)


def _train(cfg: Config, options: _Options) -> Path:
    remedy = "Raise loader.micro_batches, lower dataset.max_seq_len, or set runtime.cache_features=false."
    if cfg.dataset.train_extractor.enabled:
        remedy = "Lower dataset.train_extractor.chunk_frames, or raise loader.micro_batches."
    with explained_memory_errors(remedy), computing_on(own_device(cfg), cfg):
        checkpoint = resume_point(options.resume)
        # Checkpoints that were asked for stay, also when the run is resumed without asking again.
        if options.ckpt_freq or (
            checkpoint and not (checkpoint.config and checkpoint.config.train_cfg.keep_checkpoints)
        ):
            cfg = with_overrides(cfg, {"train_cfg.keep_checkpoints": None}, "the config")
        trainer = Trainer(cfg, checkpoint, options.scaling_split)
        if checkpoint is not None and trainer.step >= trainer.steps:
            check_unchanged(checkpoint, trainer.cfg, trainer.lineage, in_place=options.output is None)
            _log.warning("%s has already had all %d epochs of the config.", checkpoint.path, cfg.opt.total_epochs)
            return checkpoint.path.parent
        folder = on_first_process(lambda: choose_folder(cfg, options.name, options.output, options.resume))
        if checkpoint is not None:
            check_unchanged(checkpoint, trainer.cfg, trainer.lineage, in_place=folder == checkpoint.path.parent)
            _log.info("Resuming %s at step %d", checkpoint.path, trainer.step)
        del checkpoint  # its file is mapped, and Windows could not delete it once a later one is saved
        trainer.fit(folder, options.print_freq, options.ckpt_freq, options.listeners)
    return folder


class Trainer:
    def __init__(
        self, cfg: Config, checkpoint: Checkpoint | None = None, scaling_split: Sequence[str] | None = None
    ) -> None:
        self.device = own_device(cfg)
        self.dataset = VideoDataset(cfg, cfg.train_split, training=True)
        check_dataset(self.dataset)
        settings = cfg.train_cfg.model_copy(update={"head_empty_cls": self.dataset.empty_classes})
        self.cfg = cfg = cfg.model_copy(update={"train_cfg": settings})
        parent = load_checkpoint(settings.init_from) if settings.init_from and checkpoint is None else None
        measured = VideoDataset(cfg, scaling_split, training=True) if scaling_split else self.dataset
        self.scaling = checkpoint.scaling if checkpoint else choose_scaling(measured, parent)
        self.lineage = lineage_of(self.dataset, checkpoint or parent)
        self.calibration = checkpoint.calibration if checkpoint else calibrate_on_training(self.dataset)
        self.validator = Validator(cfg, self.dataset.classes) if settings.val_every else None
        if self.validator is None:
            warn_if_unscorable(cfg)
        else:
            self.validator.predictor.scaling = self.scaling
        self.steps_per_epoch = steps_per_epoch(self.dataset, cfg)
        self.steps = cfg.opt.total_epochs * self.steps_per_epoch
        self.step = 0  # steps taken
        self.threshold: float | None = None
        self.listeners: Sequence[Listener] = ()

        torch.manual_seed(cfg.init_rand_seed)
        detector = build_detector(cfg)
        if parent is not None:
            start_from(detector, cfg, self.dataset.classes, parent)
        if cfg.model.step_head:
            for member in detector.members:
                member.step_head.longest.copy_(torch.from_numpy(longest_actions(self.dataset)))
        self.extractor = trainable_extractor(cfg, self.device, checkpoint or parent)
        self.stepper = Stepper(detector, cfg, self.device, self.steps_per_epoch, self.extractor, self.scaling)
        if checkpoint is not None:
            self.step, self.threshold = restore(self.stepper, checkpoint, self.dataset.classes), checkpoint.threshold
        packing, dtype = detector.packing, self.stepper.dtype
        if self.extractor is None:
            self.batches = TrainingBatches(self.dataset, cfg, packing, self.device, dtype, self.scaling)
        else:
            self.batches = FrameBatches(self.dataset, cfg, packing, self.extractor, dtype)
        self._choose_fast_paths()

    def _choose_fast_paths(self) -> None:
        on_gpu, runtime, stepper = self.device.type == "cuda", self.cfg.runtime, self.stepper
        pays = on_gpu and self.steps - self.step >= _COMPILE_FROM_STEPS
        if (pays if runtime.compile == "auto" else runtime.compile) and compiler_works(self.device):
            stepper.compile()
        if on_gpu and runtime.cuda_graphs and world_size() == 1 and self.extractor is None:
            example = example_batch(self.cfg, stepper.detector.packing, dtype=stepper.dtype).to(self.device)
            stepper.capture(self.batches.max_slots, example if self.cfg.plugins else None)

    def fit(
        self, folder: Path, print_freq: int = 10, ckpt_freq: int | None = None, listeners: Sequence[Listener] = ()
    ) -> None:
        precision = str(self.stepper.dtype).removeprefix("torch.")
        where = f"({self.device}, {precision}) in {folder}"
        _log.info("Training on %d videos for %d steps %s", len(self.dataset), self.steps, where)
        with ExitStack() as stack:
            signals, writer = stack.enter_context(caught_signals()), None
            if rank() == 0:
                writer = stack.enter_context(open_run(folder, self.cfg))
                self.listeners = [
                    TrainingLog(print_freq),
                    TensorBoardLog(print_freq),
                    ProgressBar(print_freq),
                    *listeners,
                ]
                for listener in self.listeners:
                    listener.on_start(RunStart(folder, self.cfg, self.step, self.steps))
                    stack.callback(listener.on_end)
                stack.callback(writer.wait)
            self._loop(writer, signals, print_freq, ckpt_freq)
        # This also keeps every process here until the first has saved.
        if self._any_process(bool(signals)) and self.step < self.steps:
            words = ["tadkit", "train", str(folder / "config.yaml"), "--resume", str(folder)]
            for plugin in dict.fromkeys(filter(None, (how_to_load(each.module) for each in self.cfg.plugins))):
                words += ["--plugin", plugin]
            command = shlex.join(words)
            raise Interrupted(f"stopped and saved at step {self.step}. To continue: {command}")

    def _loop(self, writer: RunWriter | None, signals: list[int], print_freq: int, ckpt_freq: int | None) -> None:
        if ckpt_freq is None:
            ckpt_freq = max(5, math.ceil(self.cfg.opt.total_epochs / 10))
        steps_per_read = 1 if self.device.type == "cpu" else _GPU_STEPS_PER_READ
        ratio_freq = print_freq * math.ceil(self.steps / print_freq / _GRADIENT_RATIOS)
        unread: list[_StepValues] = []
        with closing(self.take_steps(self.steps, ratio_freq)) as steps:
            for values in steps:
                unread.append(values)
                save, validate = self._is_due(ckpt_freq), self._is_due(self.cfg.train_cfg.val_every)
                if not (save or validate or len(unread) >= steps_per_read):
                    continue
                self._report_steps(unread)
                unread.clear()
                stop = False
                try:
                    if validate:
                        self._validate()
                    if self.step == self.steps:
                        self._measure_tuned_rows()
                    stop = self._any_process(bool(signals) or any(each.should_stop() for each in self.listeners))
                finally:
                    if writer and (save or stop):
                        self._save(writer)
                if writer:
                    writer.check()
                if stop:
                    break

    def take_steps(self, stop: int, ratio_freq: int = 0) -> Generator[_StepValues]:
        """Train until `stop` steps have been taken. Every `ratio_freq` steps, the losses' gradients are compared."""
        parts = self.cfg.loader.micro_batches
        with closing(self.batches.between(self.step, stop)) as batches:
            for number, batch in enumerate(batches):
                values, ratios = self.stepper(batch, self.step, number % parts), {}
                if (number + 1) % parts:
                    continue
                self.step += 1
                if ratio_freq and self.step % ratio_freq == 0 and self.cfg.extra_losses:
                    ratios = self.stepper.gradient_ratios(batch)
                    torch.cuda.empty_cache()  # that pass ran outside the graphs, in memory of its own
                yield _StepValues(self.step, values, ratios)

    def _is_due(self, every_epochs: int) -> bool:
        return self.step == self.steps or (every_epochs > 0 and self.step % (every_epochs * self.steps_per_epoch) == 0)

    def _any_process(self, flag: bool) -> bool:
        return bool(sum_over_processes(torch.tensor(int(flag), device=self.device)))

    def _report_steps(self, unread: list[_StepValues]) -> None:
        rows = torch.stack([each.values for each in unread]).tolist()
        for (step, _, ratios), row in zip(unread, rows, strict=True):
            values = dict(zip(self.stepper.names, row, strict=True))
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                videos = first_few([self.dataset.ids[clip.video] for clip in self.batches.clips(step - 1)], 16)
                raise TadkitError(
                    f"step {step}: not finite: {', '.join(broken)}; on the videos {videos}. No bad weights were "
                    "saved. Check those videos' features, or lower opt.learning_rate."
                )
            values["learning_rate"] = learning_rate(self.cfg.opt, step - 1, self.steps_per_epoch)
            values.update({name: ratio.item() for name, ratio in ratios.items() if ratio.isfinite()})
            for listener in self.listeners:
                listener.on_step(StepReport(step, math.ceil(step / self.steps_per_epoch), values))

    def _validate(self) -> None:
        if self.validator is None:
            return
        optimizer = self.stepper.optimizer
        copy_from_first_process(self.stepper.objective.buffers())  # each has its own batch norms' statistics
        weights = optimizer.model_state(optimizer.ema)
        self.validator.predictor.tuned = self._tuned_extractor()
        score, self.threshold, self.calibration = self.validator(detector_weights(weights), self.calibration)
        for listener in self.listeners:
            listener.on_validation(ValidationReport(self.step, self.step // self.steps_per_epoch, score))

    def _tuned_extractor(self) -> TunedWeights | None:
        """With the EMA weights. None if the extractor is not trained."""
        if self.extractor is None:
            return None
        weights = self.stepper.optimizer.model_state(self.stepper.optimizer.ema)
        return TunedWeights(self.extractor.tuning, self.extractor.base_digest, extractor_weights(weights))

    def _measure_tuned_rows(self) -> None:
        """For the check of input unlike the training data. The stored rows are not those that the model now sees.

        Every process does it, because one that waited for minutes would time out.
        """
        if tuned := self._tuned_extractor():
            _log.info("Measuring the trained extractor's features of the training videos.")
            self.calibration = self.calibration.with_features(self.dataset, TunedRows(self.cfg, tuned, self.device).of)

    def _save(self, writer: RunWriter) -> None:
        optimizer, (epoch, extra) = self.stepper.optimizer, divmod(self.step, self.steps_per_epoch)
        progress = Progress(
            epoch=epoch,
            extra_steps=extra,
            optimizer=optimizer.state_dict(),
            scheduler=scheduler_state(self.cfg.opt, self.step, self.steps_per_epoch),
            loss_state=snapshot(self.stepper.loss_state()),
        )
        checkpoint = Checkpoint(
            path=writer.folder / checkpoint_name(epoch, extra),
            trained_weights=snapshot(optimizer.model_state(optimizer.weights)),
            ema_weights=snapshot(optimizer.model_state(optimizer.ema)),
            progress=progress,
            config=self.cfg,
            classes=self.dataset.classes,
            threshold=self.threshold,
            scaling=self.scaling,
            lineage=self.lineage,
            calibration=self.calibration,
            base_digest=self.extractor.base_digest if self.extractor else None,
        )
        for listener in self.listeners:
            listener.on_checkpoint(checkpoint.path)
        writer.save(checkpoint)
