"""A study file, and the config of each run that it asks for. docs/studies.md explains the keys."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ...config.identity import KEYS, Affects, dotted, settings
from ...config.loading import SHIPPED, find_config, load_config, validate
from ...config.schema import Config, Names
from ...config.section import Section, require
from ...config.yaml_files import read_yaml
from ...errors import TadkitError, first_few, suggest
from .grids import Grid, grid_points, grid_size, point_name
from .groups import GroupBy

MAX_RUNS = 10_000
_OWN_KEYS = {"init_rand_seed": "seeds", "devices": "--devices", "output_folder": "--out"}


Overrides = Annotated[dict[str, Any], BeforeValidator(dotted)]


class Changes(Section):
    """A config's name, or a mapping in which every key that is no field here overrides a config key."""

    config: str | None = None
    set: Overrides = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _gather_overrides(cls, values: Any) -> Any:
        if isinstance(values, str):
            return {"config": values}
        if not isinstance(values, dict) or not isinstance(listed := dotted(values.get("set")), dict):
            return values
        own = {key: value for key, value in values.items() if key in cls.model_fields}
        overrides = listed | dotted({key: value for key, value in values.items() if key not in own})
        known = [*cls.model_fields, *Config.model_fields]
        for first in (key.partition(".")[0] for key in overrides):
            require(first in Config.model_fields, f"unknown key '{first}'.{suggest(first, known) or cls._advice()}")
        return {**own, "set": overrides}

    @classmethod
    def _advice(cls) -> str:
        return f" Give {', '.join(cls.model_fields)} or a config's key in full, such as opt.epochs."


class Dataset(Changes):
    group_by: GroupBy | None = None


class Variant(Changes):
    grid: Grid = Field(default={})
    baseline: str | None = None
    datasets: dict[str, Changes] = Field(default={})  # further changes on single data sets


class StudyFile(Section):
    title: str = ""
    note: str = ""
    config: str | None = None  # short for one data set
    datasets: dict[str, Dataset] = Field(default={})
    set: Overrides = Field(default={})
    variants: dict[str, Variant] = Field(default={"base": Variant()}, min_length=1)
    grid: Grid = Field(default={})
    baseline: str | None = None  # None: the first variant
    folds: int | None = Field(default=None, ge=2, strict=True)
    group_by: GroupBy | None = None
    seeds: list[Annotated[int, Field(ge=0, lt=2**63, strict=True)]] = Field(default=[1, 2, 3], min_length=1)
    columns: Names = Field(default=["mAP"], min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(not (self.config and self.datasets), "config is short for one data set. Give it or datasets, not both.")
        require(len(set(self.seeds)) == len(self.seeds), "a seed is repeated. List each once.")
        for name, data in self.datasets.items():
            require(data.config is not None, f"datasets.{name}: this needs a config. Add `config: FILE`.")
        grouped = self.group_by or any(data.group_by for data in self.datasets.values())
        require(bool(self.folds) or not grouped, "group_by only says how folds are made. Add `folds: 5`.")
        for name, variant in self.variants.items():
            for key in variant.grid:
                require(key not in self.grid, f"variants.{name}.grid: {key} is in the study's grid too. Remove one.")
            for key in variant.datasets:
                require(
                    key in self.datasets,
                    f"variants.{name}.datasets: '{key}' is not under datasets.{_choose(key, self.datasets)}",
                )
        return self


@dataclass(frozen=True)
class Trial:
    """One variant on one data set with one seed, and in a study with folds, on one fold."""

    dataset: str
    variant: str
    seed: int
    fold: int | None  # from 1
    cfg: Config

    def __str__(self) -> str:
        return f"{self.variant} on {self.dataset}, seed {self.seed}" + (f", fold {self.fold}" if self.fold else "")


@dataclass(frozen=True)
class Study:
    name: str
    path: Path
    title: str
    note: str
    columns: Sequence[str]
    baselines: Mapping[str, str | None]  # of every variant, in the file's order
    trials: Sequence[Trial]  # by seed, fold, data set and variant, so that pairs are complete early
    overrides: Mapping[str, Any]  # from the command line
    folds: int  # 0: runs are scored on `val_split`
    groups: Mapping[str, GroupBy | None]  # of every data set

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(trial.dataset for trial in self.trials))

    def with_baselines(self, names: Sequence[str]) -> set[str]:
        """These variants, and those that they are compared with."""
        for name in names:
            if name not in self.baselines:
                raise TadkitError(f"{self.path}: it has no variant '{name}'.{_choose(name, self.baselines)}")
        return {*names, *filter(None, (self.baselines[name] for name in names))}


def load_study(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    data: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
) -> Study:
    """Read a study file, or a shipped study by its name, and check the config of every run.

    `overrides` apply to all runs. `data` replaces the study's data sets: each item is the name of one of them, or
    `[NAME=]CONFIG`.
    """
    path, overrides = _find_study(path), dotted(overrides)
    file = validate(StudyFile, read_yaml(path) | ({"seeds": list(seeds)} if seeds else {}), path)
    datasets = _datasets(file, path, data)
    folds = file.folds or 0
    count = grid_size(file.grid) * sum(grid_size(variant.grid) for variant in file.variants.values())
    count *= len(datasets) * len(file.seeds) * max(folds, 1)
    if count > MAX_RUNS:
        raise TadkitError(f"{path}: it asks for {count} runs, and the limit is {MAX_RUNS}. Split the study.")
    variants, baselines = _variants(file, path)
    configs = {}
    for dataset, (config, own) in datasets.items():
        for name, (variant, point) in variants.items():
            special = variant.datasets.get(dataset, Changes())
            recipe = special.config or variant.config
            changes = file.set | own | variant.set | special.set | point | overrides
            try:
                configs[dataset, name] = _resolve(config, _locate(recipe, path) if recipe else None, changes)
            except TadkitError as error:
                raise TadkitError(f"{path}: {name} on {dataset}: {error}") from None
    fold_numbers: Sequence[int | None] = range(1, folds + 1) if folds else [None]
    trials = [
        Trial(dataset, variant, seed, fold, cfg.model_copy(update={"init_rand_seed": seed}))
        for seed in file.seeds
        for fold in fold_numbers
        for (dataset, variant), cfg in configs.items()
    ]
    return Study(
        name=path.stem,
        path=path,
        title=file.title or path.stem,
        note=file.note,
        columns=list(dict.fromkeys(file.columns)),
        baselines=baselines,
        trials=trials,
        overrides=overrides,
        folds=folds,
        groups={dataset: _group_by(file, dataset, path) for dataset in datasets},
    )


def _variants(file: StudyFile, path: Path) -> tuple[dict[str, tuple[Variant, dict[str, Any]]], dict[str, str | None]]:
    """With the grids written out: each variant with its point of the grids, and each variant's baseline."""

    def named(written: str, point: dict[str, Any]) -> str:
        is_placeholder = bool(point) and "variants" not in file.model_fields_set
        return point_name("" if is_placeholder else written, point)

    variants: dict[str, tuple[Variant, dict[str, Any]]] = {}
    baselines: dict[str, str | None] = {}
    shared_points = grid_points(file.grid)
    for written, variant in file.variants.items():
        wanted = variant.baseline or file.baseline or next(iter(file.variants))
        for shared in shared_points:
            baseline = wanted  # a point of a grid, unless the file has a variant of that name
            if wanted in file.variants:
                # Others meet a baseline at their own point of the study's grid. Its own points meet its first.
                first = {key: values[0] for key, values in file.variants[wanted].grid.items()}
                baseline = named(wanted, first | (shared_points[0] if wanted == written else shared))
            for own in grid_points(variant.grid):
                if (name := named(written, own | shared)) in variants:
                    raise TadkitError(f"{path}: with the grid, two variants are called '{name}'. Rename one.")
                variants[name] = (variant, own | shared)
                baselines[name] = None if baseline == name else baseline
    for name in filter(None, [file.baseline, *baselines.values()]):
        if name not in variants and name not in file.variants:
            raise TadkitError(f"{path}: the baseline '{name}' is not a variant.{_choose(name, variants)}")
    return variants, baselines


def _group_by(file: StudyFile, dataset: str, study: Path) -> GroupBy | None:
    """The data set's own, or the study's. A table is looked for beside the study, then in the working directory."""
    group_by = file.datasets.get(dataset, Dataset()).group_by or file.group_by
    if group_by and group_by.table and os.path.isfile(study.parent / group_by.table):
        return group_by.model_copy(update={"table": str(study.parent / group_by.table)})
    return group_by


def _find_study(name: str | Path) -> Path:
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("studies/*.yaml"))}
    if os.path.isfile(name):
        return Path(name)
    if path := shipped.get(str(name).removeprefix("studies/").removesuffix(".yaml")):
        return path
    raise TadkitError(f"{name}: no such study file. Check the path, or name a shipped study: {', '.join(shipped)}.")


def _datasets(file: StudyFile, path: Path, data: Sequence[str]) -> dict[str, tuple[Path, dict[str, Any]]]:
    """The config file and the overrides of each data set."""
    listed = {Path(file.config).stem: Dataset(config=file.config)} if file.config else file.datasets
    chosen: dict[str, tuple[Path, dict[str, Any]]] = {}
    for item in data or listed:
        if item in listed:
            name, source = item, (_locate(str(listed[item].config), path), listed[item].set)
        elif not os.path.isfile(item) and (named := re.fullmatch(r"([^=]+)=(.+)", item)):
            name, source = named[1], (find_config(named[2]), {})
        else:
            name, source = Path(item).stem, (find_config(item), {})
        if name in chosen:
            raise TadkitError(f"--data: two data sets are called '{name}'. Name them, as in --data NAME={item}.")
        chosen[name] = source
    if not chosen:
        raise TadkitError(f"{path}: it names no data. Add `config:` or `datasets:`, or give --data CONFIG.")
    return chosen


def _locate(name: str, study: Path) -> Path:
    """Beside the study, else in the working directory, else among the shipped configs."""
    beside = os.path.isfile(study.parent / name) or not os.path.isfile(name)
    return find_config(name, study.parent if beside else Path())


def _resolve(data: Path, recipe: Path | None, changes: dict[str, Any]) -> Config:
    for key, instead in _OWN_KEYS.items():
        if key in changes:
            raise TadkitError(f"a study sets {key} itself. Use {instead} instead.")
    if recipe is None:
        return load_config(data, changes)
    # The changes may complete the data's config, but those to the model are meant for the recipe.
    about_data = tuple(f"{key}." for key, effects in KEYS.items() if Affects.DATA in effects)
    cfg = load_config(data, {key: value for key, value in changes.items() if f"{key}.".startswith(about_data)})
    return load_config(recipe, settings(cfg, Affects.DATA) | changes)


def _choose(name: str, choices: Mapping[str, Any]) -> str:
    return suggest(name, choices) or (f" Choose from {first_few(list(choices), 10)}." if choices else " Add it there.")
