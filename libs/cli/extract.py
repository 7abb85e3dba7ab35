"""Turn videos into feature files with a pretrained model.

Writes <id>.npy for each video, and features.json. Run it again to resume or to add videos.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import TadkitError, first_few
from ._options import add_extractor_device, positive_int

if TYPE_CHECKING:
    from ..config.dataset import ExtractorConfig
    from ..video.tuning import TunedWeights

_SAMPLING = ("fps", "window", "stride", "size", "clip")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO", help="video files, or folders of them")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the features")
    add_extractor_arguments(parser)
    add_extractor_device(parser)


def add_extractor_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds --model, --fps, --window, --stride, --size and --clip. Each is None unless it is given."""
    parser.add_argument(
        "--model",
        help="resnet18 (the default on a CPU), xclip (the default on a GPU), vjepa2 (large), or the hub name or folder "
        "of a timm or transformers model; or a run that has trained its extractor",
    )
    parser.add_argument("--fps", type=float, help="frames sampled per second (default: by the model)")
    parser.add_argument("--window", type=positive_int, help="frames that a feature row covers (default: by the model)")
    parser.add_argument("--stride", type=positive_int, help="frames between feature rows (default: by the model)")
    parser.add_argument("--size", type=positive_int, help="pixels that a picture is scaled to (default: by the model)")
    parser.add_argument(
        "--clip", type=positive_int, help="frames that VideoMAE or V-JEPA 2 takes at once, to give all their rows"
    )


def read_extractor_settings(args: argparse.Namespace) -> ExtractorConfig:
    from ..video import resolve_settings

    return resolve_settings(**_options(args))


def _options(args: argparse.Namespace) -> dict[str, Any]:
    return {option: getattr(args, option) for option in ("model", *_SAMPLING)}


def _is_run(model: str | None) -> bool:
    """A checkpoint, or a folder that holds one and no pretrained model."""
    path = Path(model or "").expanduser()
    if not model or (path / "config.json").exists():
        return False
    return path.is_file() or any(path.glob("*.pth.tar"))


def _trained_extractor(args: argparse.Namespace) -> tuple[ExtractorConfig, TunedWeights | None]:
    from ..engine.checkpoints import load_checkpoint

    checkpoint = load_checkpoint(Path(args.model).expanduser())
    if checkpoint.config is None or (settings := checkpoint.config.dataset.extractor) is None:
        raise TadkitError(f"{checkpoint.path}: its features were not made by tadkit. Name a pretrained model.")
    for option in _SAMPLING:
        if getattr(args, option) not in (None, getattr(settings, option)):
            raise TadkitError(f"{checkpoint.path}: it was trained with {settings.as_options()}. Leave out --{option}.")
    return settings, checkpoint.tuned_extractor()


def run(args: argparse.Namespace) -> None:
    from ..video import extract_videos, settings_for_folder

    if _is_run(args.model):
        settings, tuned = _trained_extractor(args)
    else:
        settings, tuned = settings_for_folder(args.out, args.device, _options(args)), None
    result = extract_videos(args.videos, args.out, settings, device=args.device, float32=args.float32, tuned=tuned)
    if result.videos:
        seconds = sum(video.duration for video in result.videos.values())
        rows = sum(video.rows for video in result.videos.values())
        new = len(result.videos) - len(result.skipped)
        print(
            f"{args.out}: {new} extracted, {len(result.skipped)} already done; "
            f"{seconds:.1f} s of video, {rows} rows of width {result.width}"
        )
    if result.failures:
        raise TadkitError(
            f"no features for {first_few(list(result.failures))}. Mend the files named above and run again."
        )
