"""A project's `config.yaml` and `annotations.json`, written so that `tadkit init` can run again and loses nothing."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..config import Config, load_config
from ..config.dataset import as_list
from ..config.identity import differences
from ..datasets.features.spec import FeatureSpec
from ..errors import TadkitError, first_few
from ..files import read_json
from ..formats.annotations import write_annotations
from ..ownership import adopt, check_replaceable, is_recorded, output_path, write_outputs
from ..structures import Annotations

log = logging.getLogger(__name__)

CONFIG, ANNOTATIONS, FEATURES, RUNS = "config.yaml", "annotations.json", "features", "runs"
EARLIER_ANNOTATIONS = "annotations.earlier.json"


def check_outputs(out: Path) -> Config | None:
    """Refuse a folder with files that are in the way. Gives the project's config if it has to be kept."""
    if not _is_unrecorded_project(out):
        check_replaceable(out / ANNOTATIONS)
    try:
        check_replaceable(out / CONFIG)
    except TadkitError as obstacle:
        try:
            kept = load_config(out / CONFIG)
        except TadkitError as error:
            raise TadkitError(f"{obstacle} It cannot be kept either: {error}") from None
        if Path(kept.dataset.json_file).resolve() != (out / ANNOTATIONS).resolve():
            raise
        return kept
    return None


def check_same_classes(out: Path, kept: Config, classes: Sequence[str]) -> None:
    """Refuse a config that has to be kept, but is for other classes."""
    listed, count = kept.dataset.classes, kept.dataset.num_classes
    if listed is None:
        _refuse(out, differences({"num_classes": count}, {"num_classes": len(classes)}))
        return
    changes = []
    if new := [name for name in classes if name not in listed]:
        changes.append(f"new classes: {first_few(new)}")
    if gone := [name for name in listed if name not in classes]:
        changes.append(f"classes without a segment: {first_few(gone)}")
    _refuse(out, changes)


def check_same_features(out: Path, kept: Config, proposed: Config) -> None:
    """Refuse a config that has to be kept, but is for other features or another checkpoint than those asked for."""

    def sources(cfg: Config) -> dict[str, object]:
        data = cfg.dataset
        return {
            "feat_folder": ", ".join(str(Path(folder).resolve()) for folder in as_list(data.feat_folder)),
            "file_prefix": data.file_prefix or None,
            "file_ext": data.file_ext,
            "input_dim": data.width,
            "train_extractor.enabled": data.train_extractor.enabled and proposed.dataset.train_extractor.enabled,
            "init_from": cfg.train_cfg.init_from if proposed.train_cfg.init_from else None,
        }

    changes = FeatureSpec.of_dataset(kept.dataset).differences(FeatureSpec.of_dataset(proposed.dataset))
    _refuse(out, changes + differences(sources(kept), sources(proposed)))


def write_project(out: Path, annotations: Annotations, config: str | None) -> None:
    """`config` is the text of the new config, or None if the one that is there stays."""
    if config is not None:
        check_replaceable(out / CONFIG)
    if _is_unrecorded_project(out):
        write_outputs({out / EARLIER_ANNOTATIONS: (out / ANNOTATIONS).read_bytes()})
        adopt(out / ANNOTATIONS)
        log.info(f"Kept the earlier annotations as {out / EARLIER_ANNOTATIONS}, in case they were edited.")
    with output_path(out / ANNOTATIONS) as partial:
        write_annotations(partial, annotations)
    if config is not None:
        write_outputs({out / CONFIG: config})


def _is_unrecorded_project(out: Path) -> bool:
    """Whether the annotations are as release 0.1.0 wrote them. It kept no record, so an edit would not show."""
    path = out / ANNOTATIONS
    if not path.is_file() or is_recorded(path):
        return False
    try:
        content = read_json(path)
    except TadkitError:
        return False
    return isinstance(content, dict) and list(content) == ["format_version", "database"]


def _refuse(out: Path, changes: list[str]) -> None:
    if changes:
        raise TadkitError(
            f"{out / CONFIG}: it may hold your edits, so it is not replaced, but it no longer fits "
            f"({'; '.join(changes)}). Change it to fit, or rename it to get a new one. The videos keep their sides."
        )
