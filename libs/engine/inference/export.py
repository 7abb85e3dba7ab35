"""A trained detector as an ONNX or torch.export file that runs without tadkit. docs/export.md describes the files."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from ...config.dataset import DatasetConfig
from ...datasets.features.pose_channels import channel_names
from ...datasets.features.transforms import InputStage, Scaling
from ...errors import TadkitError
from ...evaluation.events.listing import LEAST_KEPT
from ...files import check_writable
from ...modeling.contrast import with_contrast
from ...ops.packing import Batch, round_up
from ...ownership import output_path
from .events import MIN_STEPS, lowest_candidate
from .long_events import RULES, length_limits
from .predictor import Predictor
from .trained import Trained

_log = logging.getLogger(__name__)

FORMAT_VERSION = 2
METADATA_KEY = "tadkit"
_INPUTS, _OUTPUTS = ("features", "start", "length"), ("bounds", "scores", "positions")
_MAX_ONNX_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the graph

Runner = Callable[..., Sequence[Any]]


class ChunkModel(nn.Module):
    """The input stage and the detector, for one chunk: (rows, D) features from row `start` of `length` rows.

    Gives (P, 2) bounds, (P, K) scores and (P,) positions, in rows from the chunk's start. With a step head, the last
    points are the steps themselves: they have no length, and their scores are the coverage.
    """

    centre: Tensor | None
    factor: Tensor | None

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.detector, self.stage, scaling = predictor.detector, InputStage.of(predictor.cfg), predictor.scaling
        self.has_step_head, self.contrast = predictor.cfg.model.step_head, predictor.cfg.test_cfg.contrast
        self.register_buffer("centre", scaling and torch.tensor(scaling.centre, dtype=torch.float32))
        self.register_buffer("factor", scaling and torch.tensor(scaling.factor, dtype=torch.float32))

    def forward(self, features: Tensor, start: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        packing, merge = self.detector.packing, self.stage.merge
        scaling = None if self.centre is None else Scaling(self.centre, self.factor)
        features = self.stage.finish(self.stage.derive(features, torch), scaling, torch)
        steps, start, length = features.shape[0], start // merge, (length + merge - 1) // merge
        coarsest = packing.strides[-1]
        # Room for the widest halo and the gap, so that the shapes follow from `steps` without a branch.
        slots = ((steps + coarsest - 1) // coarsest + 2 * packing.radius) * coarsest
        padded = torch.where(length <= packing.min_length, packing.min_length, round_up(length, packing.divisor))  # type: ignore[arg-type]
        batch = Batch(
            features=F.pad(features, (0, 0, 0, slots - steps)),
            starts=start.new_zeros(1),
            lengths=start.new_full((1,), steps),
            offsets=start[None],
            padded=padded[None],
            segments=features.new_zeros(1, 1, 2),
            labels=start.new_full((1, 1), -1),
            span=slots,
        )
        outputs = self.detector(batch)
        candidates = self.detector.decode(outputs)
        bounds, scores, positions = candidates.bounds, candidates.scores, candidates.position
        if self.has_step_head:
            coverage = self.detector.coverage(outputs)
            if self.contrast:
                scores = with_contrast(candidates, coverage, batch, self.contrast).scores
            each_step = torch.arange(steps)
            bounds = torch.cat([bounds, each_step[:, None].float().expand(-1, 2)])
            scores = torch.cat([scores, coverage.index_select(0, each_step)])
            positions = torch.cat([positions, each_step])
        return bounds * merge + (merge - 1) / 2, scores, positions * merge


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise TadkitError(f"{path}: cannot tell the format from the name. End it with .onnx, or .pt2 for torch.export.")
    needed = ("onnx", "onnxruntime", "onnxscript") if path.suffix.lower() == ".onnx" else ()
    if missing := [name for name in needed if find_spec(name) is None]:
        raise TadkitError(
            f"{path}: ONNX needs packages that are not installed: {', '.join(missing)}. "
            'In the folder of tadkit\'s source, run: pip install ".[export]"'
        )
    check_writable(path.parent)


def export(trained: Trained, paths: Sequence[Path]) -> None:
    """Write each file, once it has given the model's own outputs. `trained` must be on the CPU and in float32."""
    model = ChunkModel(trained.predictor).eval()
    for parameter in model.parameters():
        parameter.data = parameter.data.contiguous()
    packing, merge, metadata = model.detector.packing, model.stage.merge, json.dumps(describe(trained))
    longest = min(packing.chunk, packing.min_length + 5) * merge
    probes = [
        (_typical_rows(trained.predictor, rows), torch.tensor(start), torch.tensor(start + rows))
        for rows, start in ((max(longest // 2, 2 * merge), 0), (1, 0), (longest, packing.chunk * merge))
    ]
    with _quiet():
        program = _trace(model, probes[0])
        for path in paths:
            with output_path(path) as partial:
                run = _WRITERS[path.suffix.lower()](program, metadata, partial)
                for probe in probes:
                    _compare(path, model(*probe), run(*probe))
    data = trained.predictor.cfg.dataset
    if data.pose or data.sensor:
        _log.warning(
            "The exported model takes the %d channels that tadkit makes from %s, not such a file itself. "
            "tadkit.datasets.read_channels gives them; see docs/export.md.",
            data.width,
            "pose tracks" if data.pose else "a sensor's table",
        )


def _typical_rows(predictor: Predictor, count: int) -> Tensor:
    """Random rows in the units of the training features."""
    width, scaling = predictor.cfg.dataset.width, predictor.scaling
    rows = torch.randn(count, width, generator=torch.Generator().manual_seed(count))
    if scaling is not None:
        channels = InputStage.of(predictor.cfg).channels or list(range(width))
        centre, factor = (torch.tensor(values[: len(channels)], dtype=torch.float32) for values in scaling)
        rows[:, channels] = centre + rows[:, channels] / torch.where(factor > 0, factor, 1)
    return rows


def describe(trained: Trained) -> dict[str, Any]:
    """All that a program needs to get from a feature file to the events of `tadkit predict`."""
    cfg, packing = trained.predictor.cfg, trained.predictor.detector.packing
    data, test, merge = cfg.dataset, cfg.test_cfg, InputStage.of(cfg).merge
    extractor = trained.predictor.extractor_settings
    return {
        "format_version": FORMAT_VERSION,
        "detector": cfg.model_name,
        "classes": trained.predictor.classes,
        "extractor": extractor and extractor.model_dump(),
        "source": _source(data),
        "grid": {
            "fps": data.default_fps or (data.extractor and data.extractor.fps),
            "stride": data.feat_stride if data.feat_stride > 0 else None,
            "window": data.num_frames if data.feat_stride > 0 else None,
            "keep_every": cfg.keep_every,
            "resize_to": data.max_seq_len if cfg.resizes_rows else None,
            "fill_gaps": data.is_raw,
        },
        "chunks": {
            "rows": packing.chunk * merge,
            "hop": (packing.chunk - 2 * packing.context) * merge,
            "margin": 0 if packing.keep_context else packing.context * merge,
        },
        "events": {
            "threshold": trained.rules.threshold,
            "class_thresholds": trained.rules.class_thresholds,
            "lowest_candidate": lowest_candidate(test, 1.0),
            "shortest_candidate": test.duration_thresh * merge,
            "nms": test.nms_method,
            "per_class": test.multiclass_nms,
            "sigma": test.nms_sigma,
            "iou_threshold": test.iou_threshold,
            "voting_threshold": 0.0 if test.multiclass_nms else test.voting_thresh,
            "shortest_event": MIN_STEPS * merge,
            "may_overlap": trained.rules.may_overlap,
            "least_kept": LEAST_KEPT,
        },
        "long_events": _describe_long_events(trained.predictor, merge) if cfg.model.step_head else None,
    }


def _source(data: DatasetConfig) -> dict[str, Any] | None:
    """What the graph's channels are made from, unless they are those of the feature files."""
    if data.pose:
        return {"kind": "pose", "settings": data.pose.model_dump(), "channels": channel_names(data.pose)}
    if data.sensor:
        return {"kind": "sensor", "settings": data.sensor.model_dump(), "channels": data.sensor.columns}
    return None


def _describe_long_events(predictor: Predictor, merge: int) -> dict[str, Any]:
    limits = length_limits(predictor.detector.members[0].step_head.longest.numpy())
    return {"rows_per_step": merge, "limits": limits.tolist(), **RULES._asdict()}


def _trace(model: ChunkModel, example: tuple[Tensor, ...]) -> ExportedProgram:
    from torch.fx.experimental import _config

    # Otherwise a size that is 1 for short videos only, such as the count of attention blocks, is assumed never to be.
    with _config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        program = torch.export.export(model, example, dynamic_shapes=({0: Dim.DYNAMIC}, None, None))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names this machine's folders
    return program


def _write_program(program: ExportedProgram, metadata: str, path: Path) -> Runner:
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={METADATA_KEY: metadata})
    with path.open("rb") as file:
        return torch.export.load(file).module()


def _write_onnx(program: ExportedProgram, metadata: str, path: Path) -> Runner:
    import onnxruntime

    if sum(weight.nbytes for weight in program.state_dict.values()) > _MAX_ONNX_BYTES:
        raise TadkitError("the weights are over an ONNX file's limit of 2 GB. Export to a .pt2 file.")
    converted = torch.onnx.export(
        program,
        input_names=_INPUTS,
        output_names=_OUTPUTS,
        dynamic_shapes=({0: "rows"}, None, None),
        verbose=False,
    )
    assert converted is not None
    converted.model.metadata_props[METADATA_KEY] = metadata
    for node in converted.model.graph:
        node.metadata_props.clear()  # notes for debugging the exporter, and larger than a small model's weights
    path.write_bytes(converted.model_proto.SerializeToString())
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return lambda *inputs: session.run(None, {name: x.numpy() for name, x in zip(_INPUTS, inputs, strict=True)})


def _compare(path: Path, expected: Sequence[Tensor], exported: Sequence[Any]) -> None:
    used = expected[1].amax(dim=1) > 0
    for name, ours, theirs in zip(_OUTPUTS, expected, map(torch.as_tensor, exported), strict=True):
        tolerance = 1e-3 * max(float(ours[used].abs().max()), 1) if used.any() else 0
        if ours.shape != theirs.shape or not torch.allclose(ours[used], theirs[used], rtol=0, atol=tolerance):
            raise TadkitError(
                f"{path}: not written, because its {name} differ from the model's. Upgrade torch and the ONNX packages."
            )


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn about their own internals, which a user can do nothing about."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


_WRITERS = {".onnx": _write_onnx, ".pt2": _write_program}
